from ctxgc.web.request import PAGE_ROWS
from tests.build import user
from tests.web.pages import queries, words


def test_an_empty_list_says_how_to_import(console):
    assert "ctxgc import" in words(console.get("/"))


def test_a_row_has_the_payload_against_its_budget(console, collected):
    said = words(console.get("/"))
    assert f"{collected.payload_tokens:,} / 3,000" in said
    assert f"tracing 82 ≈ {collected.history_tokens:,}" in said


def test_a_session_that_cannot_fit_says_so(console, new_session):
    new_session({"role": "system", "content": "word " * 500}, user("Hi"), budget=100)
    assert "Cannot fit" in words(console.get("/"))


def test_the_list_is_paged_and_its_queries_do_not_grow(console, collected, new_session):
    few = queries(console, "/")
    for _ in range(PAGE_ROWS):
        new_session()
    assert queries(console, "/") == few
    assert collected.id not in console.get("/").text
    assert collected.id in console.get("/?page=2").text
