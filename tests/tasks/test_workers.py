"""Jobs on real workers: embedded in the server, and as processes on a real Redis."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.build import assistant, call, result, user
from tests.processes import eventually, run, started
from tests.scripted import Provider


@contextmanager
def redis_server(folder):
    if not shutil.which("redis-server") and not os.environ.get("CI"):
        pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(folder)]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: _listens(port))
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Installation:
    def __init__(self, stack, folder, provider, redis):
        self.stack, self.folder, self.provider, self.redis = stack, folder, provider, redis
        self.home = folder / "data"
        self.environment = {"CTXGC_SUMMARIZER_URL": provider.url, "CTXGC_REDIS_URL": redis}

    def run(self, *arguments):
        return run(self.home, *arguments, **self.environment)

    def start(self, *arguments):
        return self.stack.enter_context(started(self.home, *arguments, **self.environment))

    def start_worker(self):
        return self.start("worker") if self.redis else self.start("serve", "--port", 0)

    def load(self, settings):
        history = [user("Go.")]
        for n in range(16):
            words = " ".join(f"w{n}x{word}" for word in range(60))
            history += [assistant(None, call(f"c{n}")), result(f"c{n}", words)]
        (self.folder / "run.json").write_text(json.dumps(history))
        (self.folder / "p.toml").write_text(f'base = "threshold"\n{settings}')
        self.run("policy", "import", "p.toml")
        self.run("import", "run.json", "--policy", "p")
        if self.redis:
            self.start("beat")

    def sql(self, statement):
        with (
            closing(sqlite3.connect(self.home / "ctxgc.sqlite3", timeout=30)) as database,
            database,
        ):
            return database.execute(statement).fetchall()


@pytest.fixture(params=["embedded", "redis"])
def installation(request, tmp_path):
    with ExitStack() as stack:
        redis = stack.enter_context(redis_server(tmp_path)) if request.param == "redis" else ""
        yield Installation(stack, tmp_path, stack.enter_context(Provider()), redis)


def test_a_scheduled_sweep_compresses_an_idle_session(installation):
    installation.load("trigger_tokens = 6000")
    assert not installation.sql("SELECT * FROM ctxgc_job")
    installation.sql(
        "UPDATE ctxgc_session SET appended = '2020-01-01 00:00', review_at = '2020-01-01 01:00'"
    )
    installation.sql(
        "UPDATE django_celery_beat_periodictask SET last_run_at = '2020-01-01 00:00:00'"
    )
    installation.sql(
        "INSERT OR REPLACE INTO django_celery_beat_periodictasks VALUES (1, '2100-01-01 00:00:00')"
    )
    installation.start_worker()
    (run,) = eventually(
        lambda: installation.sql("SELECT trigger, tokens_before, tokens_after FROM ctxgc_run"), 120
    )
    assert run[0] == "idle"
    assert run[2] < run[1] / 2


def test_a_worker_killed_mid_batch_is_replaced_and_nothing_is_skipped_or_done_twice(installation):
    provider = installation.provider
    provider.script = [provider.default, provider.hold]
    installation.load(
        "trigger_tokens = 1000\nmemory_chunk_tokens = 400\nloop_if_memories_exceed = 4"
    )
    worker = installation.start_worker()
    eventually(lambda: len(provider.requests) == 2, 120)
    worker.kill()
    worker.wait()
    assert installation.sql("SELECT status, batches_done, batches FROM ctxgc_job") == [
        ("running", 1, 3)
    ]

    installation.sql(
        "UPDATE ctxgc_job SET lease_until = '2020-01-01 00:00:00'"
    )  # in place of the wait
    installation.start_worker()
    eventually(lambda: installation.sql("SELECT 1 FROM ctxgc_job WHERE status = 'done'"), 120)
    answered = "\n".join(provider.prompts[:1] + provider.prompts[2:])
    assert re.findall(r"w\d+x\d+", answered) == [f"w{n}x{w}" for n in range(11) for w in range(60)]


def test_a_worker_that_is_told_to_stop_hands_its_job_back(installation):
    installation.provider.script = [installation.provider.hold]
    installation.load("trigger_tokens = 1000")
    worker = installation.start_worker()
    eventually(lambda: installation.provider.requests, 120)
    worker.terminate()
    assert worker.wait(45) == 0
    assert installation.sql("SELECT status, attempts FROM ctxgc_job") == [("queued", 0)]
