import csv
import io

import pytest
from asgiref.sync import async_to_sync

from ctxgc.engine.values import State
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.log import clear_log
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.web.params import ROWS_PER_PAGE
from tests.build import OPERATOR, assistant, fates, sent_text, summarize, user
from tests.scripted import error
from tests.web.pages import queries, url, words


def test_a_line_of_the_log_has_the_trigger_the_actor_and_the_figures(console, collected):
    run, said = collected.last_run, words(console.get(url(collected, "log/")))
    assert "Run 1 Collection Budget reached collector" in said
    assert f"{run.tokens_before:,} → {run.tokens_after:,} 82 →" in said
    assert f"messages {run.reclaimed:,}" in said


def test_an_undone_run_and_its_undo_name_each_other(console, collected):
    undo(collected.id, OPERATOR)
    said = words(console.get(url(collected, "log/")))
    assert "Run 2 Undo of run 1" in said
    assert "Run 1 Undone" in said
    assert "Undone by run 2" in words(console.get(url(collected, "runs/1/")))


def test_a_record_has_the_old_and_the_new_and_the_reason(console, small):
    set_state(small.id, State.PRUNED, OPERATOR, part_ids=[3])
    said = words(console.get(url(small, "runs/1/")))
    assert "Part 3 · Text · Message 3 Auto → Pruned Live → Collected Pruned on request" in said


def test_records_are_paged(console, collected):
    count = collected.last_run.record_count
    said = words(console.get(url(collected, "runs/1/?page=2")))
    assert f"{ROWS_PER_PAGE + 1}–{min(count, 2 * ROWS_PER_PAGE)} of {count}" in said


def test_the_whole_log_spans_sessions_in_as_many_queries(console, collected, small):
    few = queries(console, "/log/")
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3])
    said = words(console.get("/log/"))
    assert said.index("Small") < said.index("Long")
    assert queries(console, "/log/") == few


def test_an_empty_log_says_what_fills_it(console):
    assert "No runs yet" in words(console.get("/log/"))


def table(client, address):
    response = client.get(address)
    assert response.is_async

    async def read():
        return b"".join([chunk async for chunk in response.streaming_content])

    return list(csv.DictReader(io.StringIO(async_to_sync(read)().decode("utf-8-sig"))))


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("kind=state", ["Small"]),
        ("trigger=budget", ["Long"]),
        ("trigger=manual", ["Small"]),
        ("actor=DAN", ["Small"]),
        ("session=long", ["Long"]),
        ("since=2020-01-01&until=9999-12-31", ["Small", "Long"]),
        ("until=2020-01-01", []),
    ],
)
def test_the_export_has_the_runs_that_the_filters_choose(console, collected, small, query, titles):
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3])
    assert [row["title"] for row in table(console, f"/log/runs.csv?{query}")] == titles


@pytest.mark.parametrize("query", ["kind=x", "since=soon", "actor=%00", f"through={10**30}"])
def test_a_bad_filter_is_named(console, query):
    response = console.get(f"/log/?{query}")
    assert response.status_code == 400
    assert f'filter "{query.partition("=")[0]}"' in words(response)


def test_no_text_becomes_a_formula_and_figures_stay_figures(console, new_session):
    session = new_session(user("Hi"), assistant("=1+1"), user("Ok"), title=" @SUM(A1)\0")
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2], note="-2+3")
    undo(session.id, OPERATOR)
    run = table(console, url(session, "log/runs.csv"))[1]
    assert (run["title"], run["note"], run["undone_by"]) == ("' @SUM(A1)␀", "'-2+3", "2")
    back, gone = table(console, url(session, "log/records.csv"))
    assert (gone["hint"], gone["reason"], gone["message"]) == ("'=1+1", "pruned", "2")
    assert int(back["tokens_reclaimed"]) == -int(gone["tokens_reclaimed"]) < 0


def test_clearing_hides_records_and_keeps_totals_reasons_and_undo(console, collected):
    count, reclaimed = collected.last_run.record_count, collected.reclaimed_tokens
    said = words(console.post(url(collected, "log/clear/"), follow=True))
    assert f"admin cleared {count} records of 1 run" in said
    assert "No runs since the log was cleared" in said
    assert table(console, "/log/records.csv?cleared=1") == []
    assert f"{reclaimed:,}" in words(console.get("/log/?cleared=1"))
    assert "admin cleared this run’s" in words(console.get(url(collected, "runs/1/")))
    said = words(console.get(url(collected)))
    assert "Run 1: older work that the agent has not used lately. Pin it" in said
    undo(collected.id, OPERATOR)
    assert set(fates(collected).values()) == {"live"}


def test_clearing_spares_runs_that_the_page_did_not_show(console, collected, small):
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3])
    seen = console.get("/log/?kind=state").context["through"]
    set_state(small.id, State.AUTO, OPERATOR, part_ids=[3])
    console.post(f"/log/clear/?kind=state&through={seen}")
    left = [(row["title"], row["run"]) for row in table(console, "/log/runs.csv")]
    assert left == [("Small", "2"), ("Long", "1")]
    assert "across sessions" in words(console.get(url(small, "log/")))
    assert "admin cleared" not in words(console.get(url(collected, "log/")))


@pytest.mark.parametrize(("kind", "left"), [(ActorKind.AGENT, 1), (ActorKind.OPERATOR, 0)])
def test_any_clearing_empties_the_agents_log_but_only_an_operators_the_consoles(
    console, new_session, kind, left
):
    session = new_session(user("Hi"), assistant("One"), user("Ok"), consolidated_index=True)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    assert "part 2 collected" in sent_text(session)
    assert clear_log(session.id, Actor("someone", kind)).record_count == 1
    assert clear_log(session.id, Actor("someone", kind)).record_count == 0
    assert "part 2 collected" not in sent_text(session)
    assert len(table(console, "/log/records.csv")) == left


def test_a_viewer_cannot_clear(viewer, collected):
    assert "Clear" not in words(viewer.get("/log/"))
    assert viewer.post("/log/clear/").status_code == 403


def test_a_failure_gives_its_cause_and_a_summary_its_usage(console, collected, provider):
    working, provider.default = provider.default, error(401, "Bad key")
    summarize(collected)
    assert "Summary failure" in (said := words(console.get("/log/")))
    assert "Bad key" in said
    assert "Bad key" in words(console.get(url(collected, f"runs/{collected.run_count}/")))
    provider.default = working
    summarize(collected)
    run = collected.runs.filter(kind="summary").get()
    said = words(console.get(url(collected, f"runs/{run.number}/")))
    assert f"{run.input_tokens:,} tokens in, {run.output_tokens:,} out, $0." in said


def test_cleared_runs_leave_the_inspector_the_tab_and_the_last_run(console, small):
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3], note="Needed later")
    edit_part(small.id, 3, "Other words.", OPERATOR, "A typo")
    clear_log(small.id, OPERATOR)
    story = words(console.get(url(small, "parts/3/story/"))).partition("Story")[2]
    assert not any(text in story for text in ("Run 1", "Run 2", "Needed later", "A typo"))
    assert "cleared from the log" in story
    assert "The text until then Reading file 0." in story
    said = words(console.get(url(small)))
    assert "CwGC log 0" in said
    assert "Last run" not in said
    assert console.get("/").context["lines"][0].last_run is None
