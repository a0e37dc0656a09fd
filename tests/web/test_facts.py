import pytest

from ctxgc.engine.lost_facts import MAX_FACTS, contains_name
from ctxgc.engine.names import NameKind, name_kind, names_in
from ctxgc.engine.values import State
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, part, rounds, sent_text, user
from tests.web.pages import url, words


@pytest.fixture
def pruned(new_session):
    session = new_session(
        user("Sort out INV-100."),
        assistant("INV-100 and INV-20931 come to $1,240.50; see books/june.csv and sum_rows."),
        user("Go on."),
    )
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    return session


def lost(run):
    return set(run.facts.values_list("name", flat=True))


def test_a_fact_that_is_elsewhere_in_the_payload_is_not_lost(pruned):
    assert lost(pruned.runs.get()) == {"INV-20931", "$1,240.50", "books/june.csv"}


def test_each_run_loses_exactly_what_the_payload_no_longer_shows(new_session):
    session = new_session(user("Fix it."), budget=1_200, keep_last_n_messages=2)
    for n in range(60):
        before, runs = sent_text(session), session.run_count
        add(session, *rounds(1, start=n))
        if session.run_count > runs:
            names = {name for name in names_in(before) if name_kind(name) is not NameKind.SYMBOL}
            after = sent_text(session)
            assert lost(session.last_run) == {
                name for name in names if not contains_name(after, name)
            }
    assert session.runs.filter(facts__holder="ledger").exists()


def test_a_long_listing_is_cut_short_and_crowds_out_no_other_part(new_session):
    listing = " ".join(f"ORD-{n}" for n in range(1_000, 1_500))
    session = new_session(user("Hi"), assistant("See ZED-77."), assistant(listing), user("Ok"))
    run = set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2, 3])
    assert (run.facts_lost, len(lost(run))) == (501, MAX_FACTS)
    assert "ZED-77" in lost(run)


def test_a_lost_fact_is_found_in_the_log_and_restored_from_its_run(console, pruned):
    assert "1 matching run" in words(console.get("/log/?fact=INV-20931"))
    assert "No run matches" in words(console.get("/log/?fact=INV-100"))
    assert "Absent Restore and pin" in words(console.get(url(pruned, "runs/1/")))
    answer = console.post(url(pruned, "runs/1/restore/"), {"fact": "INV-20931"}, follow=True)
    assert "Pinned part 2, which has INV-20931" in words(answer)
    assert "Absent" not in words(answer)
    assert "INV-20931" in sent_text(pruned)
    assert part(pruned, 2).state_note == "Restores INV-20931, lost in run 1"


def test_a_fact_that_fell_off_the_ledger_is_restored_from_its_part(console, new_session):
    session = new_session(user("Fix it."), budget=1_200, keep_last_n_messages=2)
    for n in range(0, 60, 5):
        add(session, *rounds(5, start=n))
    run = session.runs.filter(facts__holder="ledger").earliest("number")
    name = run.facts.filter(holder="ledger").first().name
    console.post(url(session, f"runs/{run.number}/restore/"), {"fact": name})
    assert name in session.parts.get(state="PINNED", kind="tool_call").text


def test_a_fact_that_was_edited_away_is_not_said_to_be_restored(console, pruned):
    edit_part(pruned.id, 2, "Redacted.", OPERATOR)
    answer = console.post(url(pruned, "runs/1/restore/"), {"fact": "INV-20931"})
    assert answer.status_code == 409


def test_a_viewer_cannot_restore(viewer, pruned):
    assert "Restore and pin" not in words(viewer.get(url(pruned, "runs/1/")))
    assert viewer.post(url(pruned, "runs/1/restore/"), {"fact": "INV-20931"}).status_code == 403
