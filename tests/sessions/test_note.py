"""The collector's note, as runs store it, and as prunes, edits, purges and undo reach it."""

import pytest

from ctxgc.engine.values import State
from ctxgc.models import Fact, Ledger
from ctxgc.ops.alerts import AlertKind, problems_by_session
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.facts import restore_fact
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, add, assistant, filler, rounds, sent, sent_text, summarize, user
from tests.engine.replaying import step
from tests.purge.scanning import purge_parts, purge_string

RULE = "Call me Zed, and never touch the vault."
RULE_PART, REFUND_PART, RESULT_PART = 3, 4, 5


def work(session, count=40, start=0):
    history = rounds(count, 400, start)
    for at in range(0, len(history), 4):
        add(session, *history[at : at + 4])


@pytest.fixture
def session(new_session):
    """Its rule and its refund left the payload several runs ago, and are out of a run's reach."""
    refund = step("issue_refund", "Refund rf_77120 issued.", order_id="A-17")
    start = [user("hi"), assistant("Hello."), user(RULE), *refund, assistant("Done."), user("On.")]
    session = new_session(*start, assistant("Ready."), user("Read."), budget=3_000, enabled=False)
    work(session)
    assert RULE in session.last_run.ledger.note
    assert "rf_77120" in session.last_run.ledger.note
    return session


@pytest.mark.parametrize(("id", "gone"), [(RULE_PART, "Zed"), (RESULT_PART, "issue_refund")])
def test_a_prune_takes_its_line_for_good_and_undo_brings_it_back(session, id, gone):
    before = sent(session)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[id])
    assert gone not in sent_text(session)
    undo(session.id, OPERATOR)
    assert sent(session) == before
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[id])
    work(session, 10, 50)
    assert gone not in sent_text(session)


def test_an_edit_rewrites_its_line(session):
    edit_part(session.id, RULE_PART, "Call me Ada.", OPERATOR)
    work(session, 10, 50)
    assert 'answered="part 6">Call me Ada.</person>' in sent_text(session)
    assert "Zed" not in sent_text(session)


def test_a_pin_brings_its_part_back_and_the_note_does_not_repeat_it(session):
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[RULE_PART])
    assert sent_text(session).count(RULE) == 1
    assert RULE not in Ledger.objects.latest("id").note


def test_a_purge_reaches_every_stored_note_and_leaves_the_rest_of_the_line(session):
    purge_string("rf_77120")
    purge_parts(session, RULE_PART)
    stored = str(list(Ledger.objects.values()))
    assert "rf_77120" not in stored
    assert "Zed" not in stored
    assert 'order_id=A-17 → output "Refund [purged] issued."' in sent_text(session)
    earlier = earlier_payload(session.id, session.message_count - 21)
    assert "Refund [purged] issued." in str(earlier.render())


def test_a_preview_has_the_note_that_applying_it_stores(session):
    plan, version = plan_collection(session.id, 2_000)
    run = collect(session.id, OPERATOR, budget=2_000, previewed=version)
    assert run.ledger.note == plan.heap.notes.note.text != ""


def test_a_session_that_has_no_note_yet_gets_one_from_its_whole_history(session):
    Ledger.objects.update(note="", note_tokens=0, lines=None)
    work(session, 10, 50)
    assert RULE in sent_text(session)


def test_what_a_summary_replaces_on_request_is_noted_in_the_same_run(new_session):
    paid = step("pay", "Paid.", to="Nordvik")
    session = new_session(user("Go."), *paid, *rounds(20), keep_last_n_messages=2)
    summarize(session)
    assert '- pay to=Nordvik → output "Paid."' in sent_text(session)


def test_an_unchanged_answer_brings_back_a_read_from_beyond_reach(new_session):
    read = step("Read", f"limit = 47\n{filler(200)}", file_path="conf/app.ini")
    session = new_session(user("Go."), *read, budget=3_000, enabled=False)
    work(session)
    add(session, *step("Read", "File unchanged since last read.", file_path="conf/app.ini"))
    assert read[1] in sent(session)
    assert session.parts.get(number=3).reason in ("reread", "root")


def test_a_lost_instruction_is_listed_makes_the_session_unhealthy_and_can_be_restored(session):
    assert session.health == "ok"
    collect(session.id, OPERATOR, budget=170)
    add(session, assistant("Ok."))
    assert (session.health, problems_by_session([session.id])[session.id][0]) == (
        "gave_way",
        AlertKind.GAVE_WAY,
    )
    lost = {fact.holder: fact for fact in Fact.objects.filter(run__budget=170)}
    assert lost["action"].name == "issue_refund order_id=A-17"
    collect(session.id, OPERATOR, budget=3_000)
    restore_fact(Fact.objects.filter(holder="instruction", name=RULE).first(), OPERATOR)
    assert RULE in sent_text(session)


def test_facts_lost_are_real_names(new_session):
    path = "tests/very/deep/folder/of/the/long/runner/soak.py"
    first = step("read_file", f"at: 2025-04-14T09:12:40Z\n{filler(600)}", path=path, mode="lines")
    session = new_session(
        user("Go."), assistant("Due 2025-04-14."), user("On."), *first, budget=1_500, ledger=False
    )
    work(session, 12)
    history = "\n".join(session.parts.values_list("text", flat=True))
    names = list(Fact.objects.filter(holder="part").values_list("name", flat=True))
    assert path in names
    assert all(f'"{name}"' in history or f" {name}" in history for name in names)
