import pytest

from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.setup import Setup, configure
from ctxgc.web import timeline
from tests.build import OPERATOR, add, body, rounds, system, user
from tests.web.pages import first_with, ids, queries, url, words


@pytest.fixture
def played(new_session):
    """Appended turn by turn. The assistant's messages are 3, 5, 7 and so on."""
    session = new_session(
        system("Be brief."), user("Fix it."), budget=2_000, keep_last_n_messages=2
    )
    session.sent = {}
    for n in range(20):
        session.sent[session.message_count + 1] = body(session)
        add(session, *rounds(1, start=n))
    return session


def test_an_earlier_turn_has_a_page_and_json_and_no_controls(console, played):
    page = console.get(url(played, "payload/?at=7"))
    assert "Before message 7" in words(page)
    assert ids(page, "p") == list(range(1, 9))
    assert 'id="pin-p' not in page.text
    assert "payload.json?format=anthropic&amp;at=7" in page.text
    assert console.get(url(played, "payload.json?at=33")).json() == played.sent[33]


def test_another_message_stands_for_the_turn_that_answered_it(console, played):
    assert "Before message 9" in words(console.get(url(played, "difference/?at=8")))
    assert "Next turn" in words(console.get(url(played, "payload/?at=42")))


@pytest.mark.parametrize(("at", "status"), [("0", 404), ("999", 404), ("x", 400), ("", 200)])
def test_a_turn_that_is_not_there_is_refused(console, small, at, status):
    for view in ("payload/", "payload.json", "difference/", "difference/1-2/"):
        assert console.get(url(small, f"{view}?at={at}")).status_code == status


def test_the_difference_folds_what_was_left_out_and_shows_what_was_added(console, collected):
    page = console.get(url(collected, "difference/"))
    stretches = [row for row in page.context["rows"] if "stretch" in row]
    shortened = sum(row["part"].tokens for row in page.context["rows"] if "part" in row)
    assert sum(row["extent"].tokens for row in stretches) + shortened == collected.history_tokens
    assert "Left out" in words(page)
    assert "Added The ledger" in words(page)
    gone = first_with(collected, "collected")
    assert gone.number not in ids(page, "p")
    inside = console.get(url(collected, f"difference/{gone.number}-{gone.number}/"))
    assert f"Run 1 : {gone.placement.reason.explain(gone.fate)}" in words(inside)


def test_a_stretch_says_how_its_parts_stood_at_the_turn(console, played):
    gone = first_with(played, "collected")
    address = url(played, f"difference/{gone.number}-{gone.number}/")
    why = gone.placement.reason.explain(gone.fate)
    assert why in words(console.get(address))
    assert why not in words(console.get(f"{address}?at={gone.message.number + 1}"))


@pytest.mark.parametrize("window", [1_000, 15])
def test_the_timeline_has_each_turns_size_and_budget_and_every_run(played, monkeypatch, window):
    monkeypatch.setattr(timeline, "WINDOW_MESSAGES", window)
    configure(played.id, Setup(budget=5_000), OPERATOR)
    add(played, *rounds(2, start=20))
    lines = [timeline.read_timeline(played, at) for at in range(played.message_count, 0, -window)]
    turns = [turn for line in reversed(lines) for turn in line.turns]
    assert [turn.message for turn in turns] == [*range(3, 47, 2), None]
    (event,) = played.runs.filter(event=True)  # the larger budget left the payload as it was
    assert "budget" in event.settings_changed
    runs = [number for number in range(1, played.run_count + 1) if number != event.number]
    assert [run for turn in turns for run in turn.runs] == runs
    for turn in turns[:-1]:
        then = earlier_payload(played.id, turn.message)
        assert turn.tokens == pytest.approx(then.payload.tokens, abs=5)
        assert turn.budget == then.heap.limits.budget


def test_the_frame_links_turns_and_runs_in_a_fixed_number_of_queries(console, played):
    page = console.get(url(played, "log/"))
    assert url(played, "payload/?at=7") in page.text
    before = queries(console, url(played, "difference/"))
    for n in range(20, 35):
        add(played, *rounds(1, start=n))
    assert queries(console, url(played, "difference/")) <= before + 2
