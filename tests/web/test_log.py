from ctxgc.actions.state import set_state
from ctxgc.actions.undo import undo
from ctxgc.engine.values import State
from ctxgc.web.request import PAGE_ROWS
from tests.build import OPERATOR
from tests.web.pages import queries, url, words


def test_a_line_of_the_log_has_the_trigger_the_actor_and_the_figures(console, collected):
    run, said = collected.last_run, words(console.get(url(collected, "log/")))
    assert "Run 1 Collection Budget reached collector" in said
    assert f"{run.tokens_before:,} → {run.tokens_after:,} {run.reclaimed:,} 82 →" in said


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
    assert f"{PAGE_ROWS + 1}–{min(count, 2 * PAGE_ROWS)} of {count}" in said


def test_the_whole_log_spans_sessions_in_as_many_queries(console, collected, small):
    few = queries(console, "/log/")
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3])
    said = words(console.get("/log/"))
    assert said.index("Small") < said.index("Long")
    assert queries(console, "/log/") == few


def test_an_empty_log_says_what_fills_it(console):
    assert "No runs yet" in words(console.get("/log/"))
