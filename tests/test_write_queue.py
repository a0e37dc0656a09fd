import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.core.files import locks
from django.db import OperationalError, connection

from ctxgc.models import Policy
from ctxgc.models.write_queue import open_lock_file
from ctxgc.outages import BUSY, outage_cause

pytestmark = [pytest.mark.sqlite, pytest.mark.usefixtures("transactional_db")]


@contextmanager
def another_writer_waiting():
    file = open_lock_file("queue")
    locks.lock(file, locks.LOCK_EX)
    try:
        yield
    finally:
        os.close(file)


def write(timeout_ms):
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(f"PRAGMA busy_timeout={timeout_ms}")
        Policy.objects.create(name="late")


def test_a_writer_comes_after_one_that_was_waiting_and_a_reader_does_not_wait():
    with ThreadPoolExecutor(1) as threads:
        with another_writer_waiting():
            written = threads.submit(write, 20_000)
            with pytest.raises(TimeoutError):
                written.result(0.3)
            assert not Policy.objects.filter(name="late").exists()
        written.result(20)
    assert Policy.objects.filter(name="late").exists()


@pytest.mark.parametrize("timeout_ms", [0, 50])
def test_a_writer_whose_time_runs_out_finds_the_database_busy(timeout_ms):
    with another_writer_waiting(), pytest.raises(OperationalError) as raised:
        write(timeout_ms)
    assert outage_cause(raised.value) == BUSY
