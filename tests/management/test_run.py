import json
import re
import signal
import sys

import pytest

from tests.processes import eventually, status
from tests.scripted import Provider

AGENT = """
import json, os, sys, urllib.request
messages = [{"role": "system", "content": "Be brief. " * 600}, {"role": "user", "content": "Hi"}]
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps({"model": "gpt-4o", "messages": messages}).encode(),
    {"Content-Type": "application/json", "Authorization": "Bearer sk-own", "X-Ctxgc-Session": "a"},
)
urllib.request.urlopen(request).read()
print(json.dumps(dict(os.environ)), flush=True)
sys.exit(int(sys.argv[1])) if sys.argv[1:] else __import__("time").sleep(100)
"""
COMMAND = ("--", sys.executable, "-c", AGENT)


@pytest.fixture
def fresh(install):
    with Provider() as provider:
        urls = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"), provider.url)
        installation = install(**urls)
        installation.provider = provider
        yield installation
        installation.attempt("stop")


def test_two_runs_share_a_server_that_outlives_them_until_it_is_stopped(fresh):
    waiting = fresh.start("run", *COMMAND)
    done = fresh.attempt("run", "--budget", "1000", *COMMAND, 7)
    assert done.returncode == 7, done.stderr
    assert "would leave room to work" in done.stderr
    assert "`ctxgc stop`" in done.stderr
    given, other = json.loads(done.stdout), json.loads(waiting.stdout.readline())
    url = re.search(r"http://\S+", done.stderr)[0]
    assert given["OPENAI_BASE_URL"] != other["OPENAI_BASE_URL"]
    assert all(each["OPENAI_BASE_URL"].startswith(f"{url}/proxy/") for each in (given, other))
    assert given.get("DJANGO_SETTINGS_MODULE") != "ctxgc.server.settings"

    waiting.terminate()
    assert waiting.wait(30) == -signal.SIGTERM
    assert [each["Authorization"] for each in fresh.provider.headers] == ["Bearer sk-own"] * 2
    assert fresh.sql("SELECT count(*) FROM ctxgc_session") == [(1,)]
    assert status(url) == 200
    assert "Stopped" in fresh.attempt("stop").stderr
    with pytest.raises(OSError, match="refused"):
        status(url)


def test_a_server_that_is_running_is_used_and_left_alone(fresh):
    server = fresh.serve()
    done = fresh.attempt("run", "--", sys.executable, "-c", "pass")
    assert f"at {server.url}\n" in done.stderr  # no sign-in link, as this is no terminal
    assert "no conversation came through" in done.stderr
    assert "stop it there" in fresh.attempt("stop").stderr
    assert eventually(lambda: status(f"{server.url}/healthz") == 200)


def test_a_missing_command_is_named_before_anything_starts(ctxgc):
    assert "name the agent's command" in ctxgc("run").err
    missing = ctxgc("run", "--", "no-such-agent")
    assert (missing.status, missing.err) == (127, "ctxgc: no-such-agent: command not found\n")
