"""What a page reads does not grow with the history, or with other sessions.

The measure is the number of steps that SQLite's virtual machine takes, which no load can change.
"""

from functools import partial
from types import SimpleNamespace

import pytest
from django.db import connection

from ctxgc.engine.values import Dialect, Kind, Role, State
from ctxgc.formats.messages import read_messages
from ctxgc.models import Exchange, Part, Run, Session, Token
from ctxgc.models.search import SEARCH_INDEXES
from ctxgc.ops import alerts
from ctxgc.proxy import traffic
from ctxgc.search import SearchFilters, search
from ctxgc.sessions import heap, log
from ctxgc.sessions.collect import collect
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending import identity, instructions
from ctxgc.sessions.state import set_state
from ctxgc.web.transcript import part_filter
from ctxgc.web.transcript.paging import first_part, page_from
from ctxgc.web.transcript.part_filter import PartFilter
from tests.build import OPERATOR, add, rounds, system, user

pytestmark = pytest.mark.sqlite


def steps(read):
    for index in SEARCH_INDEXES:  # each segment that awaits a merge would cost a few
        connection.connection.execute(f"INSERT INTO {index}({index}) VALUES ('optimize')")
    taken = []
    connection.connection.set_progress_handler(lambda: taken.append(1), 1)
    try:
        read()
    finally:
        connection.connection.set_progress_handler(None, 1)
    return len(taken)


def growth(reads, grow):
    """Those that take half as many steps again afterwards."""
    before = {name: steps(read) for name, read in reads.items()}
    grow()
    after = {name: steps(read) for name, read in reads.items()}
    return {name: (before[name], n) for name, n in after.items() if n > 1.5 * before[name]}


@pytest.fixture
def session(new_session):
    history = (system("Be brief."), user("Fix it."), *rounds(60, 20))
    session = new_session(*history, budget=600, keep_last_n_messages=2)
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[2])
    return get_session(session.id)


def test_a_longer_history_is_no_more_to_read(session):
    def now(read, *arguments):
        return lambda: read(get_session(session.id), *arguments)

    def grow():
        add(session, *rounds(400, 20, start=60))
        collect(session.id, OPERATOR)

    pinned = PartFilter(state=State.PINNED)
    sent = read_messages([system("Be brief.")], Dialect.OPENAI)
    resent = SimpleNamespace(system_messages=dict(enumerate(sent)))
    reads = {
        "the heap to collect": now(heap.heap_to_collect),
        "the system text": now(instructions.changed_system_text, resent, [1]),
        "a message's first part": now(first_part, 3),
        "a page of pins": now(page_from, 1, pinned),
        "the count of pins": now(part_filter.count_matches, pinned),
        "the count of a tool's parts": now(part_filter.count_matches, PartFilter(tool="grep")),
    }
    assert growth(reads, grow) == {}


def test_other_sessions_are_no_more_to_read(session, new_session, new_token):
    new_token()
    other = new_session(user("Go."))

    def grow():
        add(other, *rounds(200, 20))
        run = Run.objects.values().first() | {"id": None, "session_id": other.id}
        Run.objects.bulk_create(Run(**run | {"number": n}) for n in range(10, 300))
        token = Token.objects.get()
        old = {"token": token, "session": other, "status": 200, "dialect": "openai"}
        Exchange.objects.bulk_create(Exchange(**old) for _ in range(300))

    reads = {
        "the run to undo": partial(log.undoable_run, session),
        "the newest requests": partial(traffic.traffic_of, session),
        "the tools": partial(part_filter.tools_called, session),
        "the alerts": alerts.alerts,
        "parts of a rare kind": lambda: list(Part.objects.filter(kind=Kind.BLOB).order_by("-id")),
        "a search of a tool": partial(search, "read", filters=SearchFilters(tool="grep")),
        "a search of a role": partial(search, "read", filters=SearchFilters(role=Role.DEVELOPER)),
    }
    assert growth(reads, grow) == {}


def test_a_filtered_search_passes_over_the_matches_that_fail_it(session):
    filters = (SearchFilters(role=Role.TOOL), SearchFilters(kind=Kind.TOOL_CALL))
    reads = {each: partial(search, "tulips", filters=each) for each in filters}
    assert growth(reads, lambda: add(session, *[user("More tulips.")] * 300)) == {}


def test_a_resent_history_is_found_among_any_number_of_sessions(session, new_session, new_token):
    new_token()
    token, hashes = Token.objects.get(), [*session.messages.values_list("chain", flat=True), "new"]
    Session.objects.update(token=token)

    def grow():
        for _ in range(60):
            new_session()
        Session.objects.update(token=token)

    sessions, handles = identity.candidates(token, "")[0], [session.messages.get(number=3).handle]
    reads = {
        "the closest": partial(identity.closest, sessions, hashes, keyed=False, extended=False),
        "the holders of a reply": partial(identity.holders_of_replies, sessions, handles),
    }
    assert (reads["the closest"]().session, reads["the holders of a reply"]()) == (
        session,
        [session],
    )
    assert growth(reads, grow) == {}
