import json
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from django.db import IntegrityError, connection
from django.test.utils import CaptureQueriesContext

from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.values import Dialect, State
from ctxgc.formats.render import render_payload
from ctxgc.models import Policy, Session
from ctxgc.sessions import heap
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    chat,
    result,
    rounds,
    sent,
    summarize,
    user,
)


def test_nul_is_kept_in_text_arguments_and_unknown_fields(new_session):
    text = "a\x00b \ufdd0 \ufdd10"
    history = [user(text) | {"meta": text}, assistant(None, call("c", q=text)), result("c", text)]
    session = new_session(*history, title=text)
    assert sent(session) == export_json(session, Dialect.OPENAI)["messages"] == history
    assert session.title == text
    with connection.cursor() as cursor:
        for table in ("ctxgc_session", "ctxgc_message", "ctxgc_part"):
            cursor.execute(f"SELECT * FROM {table}")
            assert not any("\x00" in str(value) for row in cursor.fetchall() for value in row)


def test_half_a_character_is_kept_in_history_and_replaced_in_payloads(new_session):
    history = [user("cut \ud83d"), assistant(None, call("c", q="\ud83d")), result("c", "ok")]
    session = new_session(*history)
    assert export_json(session, Dialect.OPENAI)["messages"] == history
    assert sent(session)[0] == user("cut \ufffd")
    assert sent(session, Dialect.ANTHROPIC)[1]["content"][0]["input"] == {"q": "\ufffd"}


def test_a_turn_costs_the_same_however_long_the_history_is(new_session):
    def cost(history_rounds):
        session = new_session(user("Go."), *rounds(history_rounds, 30), budget=2000)
        rows = []
        with (
            mock.patch.object(
                heap, "build_messages", side_effect=_counting(heap.build_messages, rows)
            ),
            CaptureQueriesContext(connection) as queries,
        ):
            for n in range(15):
                add(session, *rounds(1, 30, start=5000 + n))
                sent(session)
        assert session.run_count > 1
        return len(queries), sum(rows)

    (short_queries, short_rows), (long_queries, long_rows) = cost(200), cost(1000)
    assert long_queries <= short_queries * 1.1
    assert long_rows <= short_rows * 1.1


def _counting(function, sizes):
    def counted(rows):
        sizes.append(len(rows))
        return function(rows)

    return counted


def test_writers_at_the_same_time_lose_nothing(transactional_db, new_session):
    session = new_session(user("Go."), budget=1500)

    def write(writer):
        try:
            own = Session.objects.get(id=session.id)
            return [id for n in range(8) for id in add(own, *chat(1, 50, start=writer * 10 + n))]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        ids = [id for written in pool.map(write, range(4)) for id in written]
    session.refresh_from_db()
    assert sorted(ids) == list(range(2, 66))
    assert len({json.dumps(m) for m in export_json(session, Dialect.OPENAI)["messages"]}) == 65
    assert session.payload_tokens <= 1500


def test_an_edited_policy_applies_at_the_next_write_and_not_to_reads(new_session):
    session = new_session(user("Go."))
    Policy.objects.filter(name="tracing").update(settings={"inband_metadata": True})
    assert sent(session) == [user("Go.")]
    add(session, assistant("Ok."))
    assert sent(session)[0]["content"].startswith("[message 1")
    assert session.runs.get().kind == "settings"


def test_a_model_with_another_tokenizer_has_the_history_counted_again(new_session):
    history = [user("你好世界" * 50), *rounds(2)]
    session = new_session(*history, model="gpt-4o")
    configure(session.id, Setup(model="claude-sonnet-4-5"), OPERATOR)
    session.refresh_from_db()
    fresh = new_session(*history, model="claude-sonnet-4-5")
    assert (session.history_tokens, session.payload_tokens) == (
        fresh.history_tokens,
        fresh.payload_tokens,
    )


def test_the_database_itself_refuses_to_lose_a_pin(new_session):
    session = new_session(user("Go."))
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[1])
    with pytest.raises(IntegrityError, match="part_pin_is_live"):
        session.parts.update(fate="collected", reason="outranked", fate_run=1)


def test_a_heap_kept_between_turns_is_read_once_and_gives_what_storage_gives(
    transactional_db, new_session
):
    session = new_session(user("Go."), budget=2500)
    changes = [
        lambda: set_state(session.id, State.PINNED, OPERATOR, part_ids=[4]),
        lambda: summarize(session),
        lambda: configure(
            session.id, Setup(model="claude-x", overrides={"instructions": True}), OPERATOR
        ),
        lambda: edit_part(session.id, 1, "Go on.", OPERATOR),
    ]
    for n in range(16):
        for message in rounds(1, start=n):
            add(session, message)
            stored = build_payload(heap.heap_to_send(session))
            assert body(session) == render_payload(stored, [], Dialect.OPENAI)
            assert session.payload_tokens == stored.tokens
        if n % 4 == 3:
            changes.pop(0)()
    configure(session.id, Setup(budget=9000), OPERATOR)
    add(session, user("More."))
    with mock.patch.object(heap, "build_messages", side_effect=AssertionError):
        add(session, assistant("Ok."))
        assert sent(session)[-1] == assistant("Ok.")


def test_a_heap_that_was_read_is_kept_until_the_next_write(transactional_db, new_session):
    session = new_session(user("Go."), *rounds(20), budget=2500)
    first = sent(session)
    with mock.patch.object(heap, "build_messages", side_effect=AssertionError):
        assert sent(session) == first
    edit_part(session.id, 1, "Go on.", OPERATOR)
    assert sent(session)[0] == user("Go on.")
