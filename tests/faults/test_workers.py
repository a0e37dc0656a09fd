"""Jobs on real workers: embedded in the server, and as processes on a real Redis."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from ctxgc.models import Session
from tests.build import assistant, call, result, user
from tests.faults.agents import check_data
from tests.processes import eventually

LONG_AGO = timezone.now() - timedelta(days=30)


@pytest.fixture
def start(provider, redis, installation):
    """Starts a worker: beside PostgreSQL on Redis, with the scheduler if that is not yet up."""
    broker = redis.url if connection.vendor == "postgresql" else ""
    installation.settings |= {"CTXGC_SUMMARIZER_URL": provider.url, "CTXGC_REDIS_URL": broker}
    waiting = ["beat"] if broker else []

    def start():
        PeriodicTask.objects.update(last_run_at=LONG_AGO)  # in place of the wait
        while waiting:
            installation.start(waiting.pop())
        return installation.start_worker()

    return start


@pytest.fixture
def load(new_session):
    history = [user("Go.")]
    for n in range(16):
        words = " ".join(f"w{n}x{word}" for word in range(60))
        history += [assistant(None, call(f"c{n}")), result(f"c{n}", words)]
    return lambda **settings: new_session(*history, policy="threshold", **settings)


def test_a_scheduled_sweep_compresses_an_idle_session(start, load):
    session = load(trigger_tokens=6000)
    assert not session.jobs.exists()
    Session.objects.update(appended=LONG_AGO, review_at=LONG_AGO + timedelta(hours=1))
    start()
    (run,) = eventually(lambda: list(session.runs.all()), 120)
    assert run.trigger == "idle"
    assert run.tokens_after < run.tokens_before / 2


def test_a_worker_killed_mid_batch_is_replaced_and_nothing_is_skipped_or_done_twice(
    start, load, provider
):
    provider.script = [provider.default, provider.hold]
    jobs = load(trigger_tokens=1000, memory_chunk_tokens=400, loop_if_memories_exceed=4).jobs
    worker = start()
    eventually(lambda: len(provider.requests) == 2, 120)
    worker.kill()
    worker.wait()
    assert list(jobs.values_list("status", "batches_done", "batches")) == [("running", 1, 3)]

    jobs.update(lease_until=LONG_AGO)  # in place of the wait
    start()
    eventually(lambda: jobs.filter(status="done").exists(), 120)
    answered = "\n".join(provider.prompts[:1] + provider.prompts[2:])
    assert re.findall(r"w\d+x\d+", answered) == [f"w{n}x{w}" for n in range(11) for w in range(60)]
    check_data()


def test_a_worker_that_is_told_to_stop_hands_its_job_back(start, load, provider):
    provider.script = [provider.hold]
    session = load(trigger_tokens=1000)
    worker = start()
    eventually(lambda: provider.requests, 120)
    worker.terminate()
    assert worker.wait(45) == 0
    assert list(session.jobs.values_list("status", "attempts")) == [("queued", 0)]
