"""Jobs on real workers: embedded in the server, and as processes on a real Redis."""

import json
import re

import pytest

from tests.build import assistant, call, result, user
from tests.processes import eventually


@pytest.fixture(params=["embedded", "redis"])
def installation(request, provider, redis, install):
    broker = redis.url if request.param == "redis" else ""
    return install(CTXGC_SUMMARIZER_URL=provider.url, CTXGC_REDIS_URL=broker)


def load(installation, settings):
    history = [user("Go.")]
    for n in range(16):
        words = " ".join(f"w{n}x{word}" for word in range(60))
        history += [assistant(None, call(f"c{n}")), result(f"c{n}", words)]
    (installation.folder / "run.json").write_text(json.dumps(history))
    (installation.folder / "p.toml").write_text(f'base = "threshold"\n{settings}')
    installation.run("policy", "import", "p.toml")
    installation.run("import", "run.json", "--policy", "p")


def start(installation):
    if installation.settings["CTXGC_REDIS_URL"]:
        installation.start("beat")
    return installation.start_worker()


def test_a_scheduled_sweep_compresses_an_idle_session(installation):
    load(installation, "trigger_tokens = 6000")
    assert not installation.sql("SELECT * FROM ctxgc_job")
    installation.sql(
        "UPDATE ctxgc_session SET appended = '2020-01-01 00:00', review_at = '2020-01-01 01:00'"
    )
    installation.sql(
        "UPDATE django_celery_beat_periodictask SET last_run_at = '2020-01-01 00:00:00'"
    )
    start(installation)
    (run,) = eventually(
        lambda: installation.sql("SELECT trigger, tokens_before, tokens_after FROM ctxgc_run"), 120
    )
    assert run[0] == "idle"
    assert run[2] < run[1] / 2


def test_a_worker_killed_mid_batch_is_replaced_and_nothing_is_skipped_or_done_twice(
    installation, provider
):
    provider.script = [provider.default, provider.hold]
    load(
        installation,
        "trigger_tokens = 1000\nmemory_chunk_tokens = 400\nloop_if_memories_exceed = 4",
    )
    worker = start(installation)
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


def test_a_worker_that_is_told_to_stop_hands_its_job_back(installation, provider):
    provider.script = [provider.hold]
    load(installation, "trigger_tokens = 1000")
    worker = start(installation)
    eventually(lambda: provider.requests, 120)
    worker.terminate()
    assert worker.wait(45) == 0
    assert installation.sql("SELECT status, attempts FROM ctxgc_job") == [("queued", 0)]
