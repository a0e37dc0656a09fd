"""Stopping a long write between its steps, and looking at what it has stored."""

from contextlib import contextmanager

from django.db import OperationalError, connection

from ctxgc.engine.values import Dialect
from ctxgc.models import Fact, Job, Ledger, Message, Part, Receipt, Record, Run, Session
from ctxgc.models.staged import own_claim
from ctxgc.models.write_queue import lock_file
from ctxgc.search.results import search
from ctxgc.sessions.history import export_json
from tests.build import assistant, rounds, sent, user
from tests.faults.agents import check_data
from tests.purge.scanning import SECRET

LONG = [*rounds(14, start=100), assistant(f"The okapi has {SECRET}."), user("Go on.")]
BUDGET = 2_000


@contextmanager
def before_each_step(act):
    """On PostgreSQL the same statements are inside one transaction."""

    def watch(execute, sql, *arguments):
        if connection.vendor == "sqlite":
            step = own_claim.name and sql.startswith(("BEGIN", "INSERT", "UPDATE"))
            step = step and not connection.connection.in_transaction
        else:
            step = sql.startswith("INSERT")
        if step:
            act()
        return execute(sql, *arguments)

    connection.execute_wrappers.insert(0, watch)  # before its place in the queue
    try:
        yield
    finally:
        connection.execute_wrappers.remove(watch)


@contextmanager
def once_rows_are_staged(act):
    def first_time():
        if not acted and Record._base_manager.filter(run__kind="collection").count() > records:
            acted.append(True)
            act()

    acted, records = [], Record._base_manager.filter(run__kind="collection").count()
    with before_each_step(first_time):
        yield
    assert acted


def fail():
    raise OperationalError("disk I/O error")


def what_readers_see():
    """A new session shows at once, but empty."""
    sessions = Session.objects.exclude(message_count=0).order_by("id")
    return {
        "payloads": [sent(each) for each in sessions],
        "exports": [export_json(each, Dialect.OPENAI) for each in sessions],
        "search": [search(words).total for words in ("okapi", "handler_101", "amber")],
        "fates": list(Part.objects.order_by("id").values_list("fate", "state")),
        "rows": [m.objects.count() for m in (Message, Run, Record, Fact, Ledger, Job, Receipt)],
    }


def lock_files():
    return list(lock_file("").parent.glob(lock_file("*" + "[0-9a-f]" * 16).name))


def assert_stored_once(id):
    history = export_json(Session.objects.get(id=id), Dialect.OPENAI)["messages"]
    assert history[-len(LONG) :] == LONG
    assert [hit.session_id for hit in search("okapi").hits] == [id]
    assert not Session.objects.exclude(claim=None).exists()
    assert not lock_files()
    check_data()
