"""A purge is done only once the bytes are out of the database's files."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from ctxgc.jobs.heartbeats import record_heartbeat
from ctxgc.models import Purge, Session
from ctxgc.ops.doctor.services import check_jobs
from ctxgc.purge import disk, requests, vacuum
from ctxgc.purge import postgresql as tables
from ctxgc.purge.retention import expire_sessions
from ctxgc.purge.work import run_next_purge, run_purge
from tests.build import OPERATOR, add, assistant, user
from tests.processes import eventually
from tests.purge.scanning import KEY, assert_gone, done, encoded, purge_session, runs_of
from tests.purge.test_pieces import claude_code_log
from tests.purge.test_work import age

pytestmark = pytest.mark.usefixtures("transactional_db")

TRACES = runs_of(KEY, *encoded(KEY))


@pytest.fixture(autouse=True)
def _large(monkeypatch):
    monkeypatch.setattr(disk, "MAX_VACUUM_BYTES", 0)


@pytest.fixture
def rewrites(monkeypatch):
    calls, rewrite = [], disk.rewrite_database
    monkeypatch.setattr(
        disk, "rewrite_database", lambda check_stop: calls.append(1) or rewrite(check_stop)
    )
    return calls


def waiting(string=KEY):
    record_heartbeat("worker")
    purge = run_purge(requests.purge_string(string, None, OPERATOR))
    assert (purge.status, purge.finished) == ("queued", None)
    return purge


def let_pass(**time):
    then = timezone.now() - timedelta(**time)
    Session.objects.update(updated=then)
    vacuum.waiting_purges().update(rows_cleared=then)


def statuses():
    run_next_purge()
    return list(Purge.objects.values_list("status", flat=True))


def analyze():
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE" if connection.vendor == "postgresql" else "SELECT 1")


def test_several_purges_wait_for_one_rewrite_at_a_quiet_moment(new_session, rewrites, on_disk):
    session = new_session(*[user(KEY), assistant("hunter2hunter")] * 2)
    analyze()
    waiting(), waiting("hunter2hunter")
    assert statuses() == ["queued"] * 2
    assert "waits for the database to be rewritten" in next(check_jobs()).text
    let_pass(minutes=1)
    add(session, user("Still at work."))
    assert statuses() == ["queued"] * 2
    let_pass(minutes=1)
    assert (statuses(), len(rewrites)) == (["done"] * 2, 1)
    assert on_disk(*TRACES, "hunter2hunter") == set()


def test_a_server_that_is_never_quiet_is_rewritten_in_the_end(new_session):
    waiting()
    let_pass(hours=13)
    new_session(user("Still at work."))
    assert statuses() == ["done"]


def test_with_no_worker_the_last_session_leaves_no_sample_of_itself(new_session, on_disk):
    session = new_session(*[user(KEY), assistant(KEY)] * 2, title=KEY)
    analyze()
    assert on_disk(*TRACES)
    purge_session(session)
    assert on_disk(*TRACES) == set()
    new_session(user("The tables still work."))


def test_the_statistics_of_any_empty_table_can_be_replaced(postgresql):
    for table in tables._tables():
        tables._analyze_dummy_row(table)
    assert not Session.objects.exists()


def test_retention_rewrites_nothing(new_session, settings, rewrites):
    settings.RETENTION_DAYS = 30
    age(new_session(user("Old.")))
    assert "--compact" in done(*expire_sessions()).remains
    assert (statuses(), rewrites) == (["done"], [])


def test_it_is_not_done_while_a_long_read_holds_the_old_rows(new_session, monkeypatch, on_disk):
    monkeypatch.setattr(disk, "_READER_WAIT_MS", 1)
    monkeypatch.setattr(tables, "TRANSACTION_WAIT_SECONDS", 0.2)
    new_session(user(KEY))
    own = connection.settings_dict
    if connection.vendor == "sqlite":
        reader = sqlite3.connect(own["NAME"])
        reader.executescript("BEGIN; SELECT count(*) FROM ctxgc_part")
    else:
        reader = psycopg.connect(
            host=own["HOST"], port=own["PORT"], user=own["USER"], dbname=own["NAME"]
        )
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("SELECT 1")
    with closing(reader):
        waiting()
        let_pass(minutes=1)
        assert statuses() == ["running"]
        assert "such as a backup" in Purge.objects.get().remains
    assert statuses() == ["running"]  # it does not try again at once
    Purge.objects.update(lease_until=timezone.now())
    assert statuses() == ["done"]
    assert on_disk(*TRACES) == set()


def test_a_separate_worker_leaves_no_twenty_characters_in_any_file(
    installation, load, new_session, on_disk, settings
):
    load(claude_code_log("one", f"Deploy the site with this key: {KEY}"), "one.jsonl")
    new_session(*map(user, encoded(KEY)), assistant(f"It starts with {KEY[:30]}."))
    analyze()
    assert on_disk(*TRACES)
    purge = requests.purge_string(KEY, None, OPERATOR)
    installation.serve(CTXGC_SECRET_KEY=settings.SECRET_KEY)

    def is_done():
        let_pass(minutes=1)
        purge.refresh_from_db()
        return not purge.active

    eventually(is_done)
    assert (purge.status, purge.session_count) == ("done", 2)
    assert on_disk(*TRACES, folders=[installation.home]) == set()
    assert_gone(*TRACES)
