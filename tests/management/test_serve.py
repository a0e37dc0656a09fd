"""The server as it is deployed: in several processes, with a log, on an outside database."""

import json
import os
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.installation import Installation
from tests.processes import eventually, status


def web_processes(server):
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    return {int(id) for id in children if "spawn_main" in Path(f"/proc/{id}/cmdline").read_text()}


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="it reads /proc")
def test_web_processes_share_a_port_are_replaced_and_end_with_their_parent(install):
    installation = install()
    token = installation.run("token", "create", "prometheus", "--role", "viewer").strip()
    server = installation.serve("--processes", 2)
    eventually(lambda: status(f"{server.url}/healthz") == 200)
    with httpx2.Client(base_url=server.url, timeout=60, headers={"Connection": "close"}) as browser:
        browser.get(server.link)
        first = web_processes(server)
        assert len(first) == 2
        for id in first:
            os.kill(id, signal.SIGKILL)
        assert browser.get("/").status_code == 200
        metrics = browser.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        assert '_count{area="healthz",status="200"} 1.0' in metrics  # counted by one that is gone
    server.kill()
    eventually(lambda: not listens(server.url))


@pytest.mark.sqlite
def test_the_log_is_json_lines_with_no_secret_and_a_sign_in_goes_by_the_secret_key(install):
    key = "k" * 50
    installation = install(CTXGC_LOG_FORMAT="json", CTXGC_LOG_LEVEL="info", CTXGC_SECRET_KEY=key)
    with (installation.folder / "log").open("w+") as log, installation:
        server = installation.serve(stderr=log)
        with httpx2.Client(base_url=server.url, timeout=60) as browser:
            browser.get(server.link)
            browser.get("/search/?q=private")
            browser.post("/proxy/openai/v1/chat/completions", headers={"X-Ctxgc-Token": "private"})
            browser.get("/two%0Alines")
        server.terminate()
        assert server.wait(30) == 0
        log.seek(0)
        text = log.read()
    lines = [json.loads(line) for line in text.splitlines()]
    assert sorted((line["path"], line["status"]) for line in lines if "path" in line) == [
        ("/login/[redacted]/", 302),
        ("/proxy/openai/v1/chat/completions", 401),
        ("/search/", 200),
        ("/two%0Alines", 404),
    ]
    assert not any(secret in text for secret in ("private", key, server.link.split("/")[-2]))
    assert not (installation.home / "secret").exists()


def test_only_migrate_prepares_an_outside_database_and_two_may_at_once(postgresql, tmp_path):
    with Installation(tmp_path, CTXGC_DATABASE_URL=postgresql.new_database()) as installation:
        refused = installation.attempt("serve", "--port", 0)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert "needs migrating: run `ctxgc migrate`" in refused.stderr
        assert not installation.sql("SELECT * FROM pg_tables WHERE schemaname = 'public'")
        both = [installation.start("migrate"), installation.start("migrate")]
        assert [process.wait(120) for process in both] == [0, 0]
        assert "tracing" in installation.run("policy", "list")
        plain = postgresql.new_database("TEMPLATE template0 LOCALE 'C'")
        assert "createdb" in installation.attempt("migrate", CTXGC_DATABASE_URL=plain).stderr


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("CTXGC_DATABASE_URL", "postgresql://me:hunter2/x@127.0.0.1/db", "percent-encoded"),
        ("CTXGC_SECRET_KEY", "hunter2", "at least 32 characters"),
        ("CTXGC_SECRET_KEY", "$hunter2", "at least 32 characters"),  # and no variable's name
        ("CTXGC_LOG_LEVEL", "loud", "one of debug, info, warning, error"),
    ],
)
def test_a_malformed_setting_stops_the_start_in_one_line(tmp_path, name, value, said):
    done = Installation(tmp_path).attempt("serve", "--port", 0, **{name: value})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert said in done.stderr
    assert "hunter2" not in done.stderr
