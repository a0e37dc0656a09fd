import re
from html import unescape

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.models import Part
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.web.tags import lower_first
from ctxgc.web.transcript.paging import MAX_PAGE_ROWS
from ctxgc.web.transcript.rows import PREVIEW_CHARS, read_rows
from ctxgc.web.views.part_details import TEXT_PAGE_CHARS
from tests.build import OPERATOR, add, assistant, call, chat, filler, result, rounds, user
from tests.web.pages import HTMX, first_with, ids, queries, url, words


def scroll(client, address, direction):
    """Every page that following one of the links at the transcript's ends would load."""
    pages = [client.get(address)]
    while link := re.search(rf'id="{direction}"[^>]* hx-get="([^"]+)"', pages[-1].text):
        pages.append(client.get(unescape(link[1]), headers=HTMX | {"HX-Trigger": direction}))
    return pages


def test_results_stand_beside_their_calls(console, new_session):
    calls = assistant(None, call("a"), call("b"))
    session = new_session(user("Go"), calls, result("b", "second"), result("a", "first"))
    assert ids(console.get(url(session)), "p") == [1, 2, 5, 3, 4]


@pytest.mark.parametrize(("start", "direction"), [("", "later"), ("?before=83", "earlier")])
def test_scrolling_shows_every_message_and_part_once(console, collected, start, direction):
    pages = scroll(console, url(collected, start), direction)
    assert len(pages) > 2
    assert "<html" not in pages[1].text
    for prefix, count in (("m", collected.message_count), ("p", collected.part_count)):
        assert sorted(n for page in pages for n in ids(page, prefix)) == [*range(1, count + 1)]


def test_a_page_never_parts_a_result_from_its_call(console, new_session):
    names = [f"c{n}" for n in range(60)]
    session = new_session(
        user("Go"), assistant(None, *map(call, names)), *(result(n, "ok") for n in names)
    )
    pages = [ids(page, "p") for page in scroll(console, url(session), "later")]
    assert len(pages) > 1
    assert all(n + 60 in page for page in pages for n in page if 2 <= n <= 61)


@pytest.mark.parametrize(("start", "direction"), [("", "later"), ("?newest", "earlier")])
def test_a_message_with_many_blocks_is_shown_a_page_at_a_time(
    console, new_session, start, direction
):
    session = new_session(user([{"type": "text", "text": f"Block {n}"} for n in range(200)]))
    pages = scroll(console, url(session, start), direction)
    assert max(len(ids(page, "p")) for page in pages) == MAX_PAGE_ROWS
    assert sorted(n for page in pages for n in ids(page, "p")) == [*range(1, 201)]
    assert [n for page in pages for n in ids(page, "m")] == [1]
    assert 150 in ids(console.get(url(session, "parts/150/"), follow=True), "p")


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("role=user", [2]),
        ("role=tool", [4, 5, 7, 8]),
        ("tool=read_file", [4, 5, 7, 8]),
        ("state=PRUNED", [6]),
        ("fate=collected", [6]),
        ("size=20&role=user", []),
        ("size=20&tool=read_file", [4, 5, 7, 8]),
        ("role=&tool=&size=", [*range(1, 9)]),
        ("tool=%00", []),
    ],
)
def test_a_filter_shows_the_matches_with_their_calls(console, small, query, shown):
    set_state(small.id, State.PRUNED, OPERATOR, part_ids=[6])
    response = console.get(url(small, f"?{query}"))
    assert ids(response, "p") == shown
    assert ("No part matches" in words(response)) == (not shown)


@pytest.mark.parametrize(("start", "direction"), [("", "later"), ("&newest", "earlier")])
def test_a_filter_holds_while_scrolling(console, new_session, start, direction):
    session = new_session(user("Go"), *chat(90, 3))
    pages = scroll(console, url(session, f"?role=assistant{start}"), direction)
    assert len(pages) > 2
    assert "90 of 181 parts match" in words(pages[0])
    assert sorted(n for page in pages for n in ids(page, "p")) == [*range(2, 181, 2)]


def test_a_jump_keeps_the_filter(console, small):
    assert console.get(url(small, "parts/5/?fate=live")).url == url(small, "?fate=live&from=3#p5")


@pytest.mark.parametrize("query", ["role=boss", "state=pinned", "fate=%00", "size=-1"])
def test_a_bad_filter_is_named(console, small, query):
    response = console.get(url(small, f"?{query}"))
    assert response.status_code == 400
    assert query.partition("=")[0] in words(response)


def test_a_part_shows_its_remaining_depth(console, new_session):
    session = new_session(user("Go"), *rounds(3, 5), max_depth_tool_call=7, max_depth_text=-1)
    assert re.findall(r"Depth (\d+) left", words(console.get(url(session)))) == ["5", "6", "7"]


def test_a_prune_is_the_reason_even_for_a_part_that_had_been_collected(console, collected):
    part = first_with(collected, "collected")
    address = url(collected, f"parts/{part.number}/")
    set_state(collected.id, State.PRUNED, OPERATOR, part_ids=[part.number])
    assert words(console.get(address, follow=True)).count("Run 2: pruned on request") == 2
    undo(collected.id, OPERATOR)
    assert "pruned on request" not in words(console.get(address, follow=True))


@pytest.mark.parametrize(("noun", "number"), [("messages", 61), ("messages", 62), ("parts", 92)])
def test_every_message_and_part_has_a_url(console, collected, noun, number):
    response = console.get(url(collected, f"{noun}/{number}/"), follow=True)
    assert response.redirect_chain[0][0].endswith(f"#{noun[0]}{number}")
    assert number in ids(response, noun[0])


def test_a_message_with_results_and_text_has_one_anchor(console, new_session):
    session = new_session()
    use = {"type": "tool_use", "id": "a", "name": "ls", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "a", "content": "x"}
    both = user([answer, {"type": "text", "text": "And then?"}])
    add(session, user("Go"), assistant([use]), both, dialect=Dialect.ANTHROPIC)
    assert ids(console.get(url(session)), "m") == [1, 2, 3]
    assert 3 in ids(console.get(url(session, "messages/3/"), follow=True), "m")


def test_a_result_without_a_call_is_shown_where_it_came(console, new_session):
    session = new_session(user("Go"), result("lost", "stray output"))
    assert "stray output" in words(console.get(url(session)))


def test_an_absence_has_its_reason_and_a_link_to_its_run(console, collected):
    part = first_with(collected, "collected")
    response = console.get(url(collected, f"parts/{part.number}/"), follow=True)
    why = lower_first(part.placement.reason.explain(part.fate))
    assert f"Collected Run 1: {why}" in words(response)
    assert f'href="{url(collected, "runs/1/")}"' in response.text


def test_a_masked_part_shows_the_stub_that_the_model_sees(console, new_session):
    session = new_session(user("Go"), *rounds(12), policy="expiry")
    part = first_with(session, "masked")
    response = console.get(url(session, f"parts/{part.number}/"), follow=True)
    assert f"The model sees [part {part.number} masked: {part.hint}]" in words(response)


def test_a_clipped_part_shows_its_stub_and_the_concession(console, new_session):
    session = new_session(user("Go"), *rounds(1, 5_000), budget=1_000)
    said = words(console.get(url(session)))
    assert "part 4 clipped here" in said
    assert "Not all of the newest messages fit whole" in said


def test_a_session_that_left_out_an_instruction_says_so_once(console, new_session):
    said = [
        message
        for n in range(30)
        for message in (user(f"Rule {n}: {filler(30)}"), assistant("Ok."))
    ]
    page = words(console.get(url(new_session(*said, user("Go on."), budget=600))))
    assert "Some of what the person said no longer fits" in page
    assert "The payload lacks some" not in page


def test_the_breakdown_has_the_payload_and_what_is_withheld(console, collected):
    said = words(console.get(url(collected)))
    gone = sum(collected.parts.filter(fate="collected").values_list("tokens", flat=True))
    assert f"{collected.payload_tokens:,} of 3,000 tokens" in said
    assert f"Free {3_000 - collected.payload_tokens:,}" in said
    assert f"Collected {gone:,}" in said


@pytest.mark.parametrize(("model", "guessed"), [("gpt-4o", False), ("my-local-model", True)])
def test_estimates_and_an_assumed_window_are_labelled(console, new_session, model, guessed):
    said = words(console.get(url(new_session(user("Hi"), model=model))))
    assert ("Estimated" in said, "(assumed)" in said) == (guessed, guessed)


def test_an_empty_session_says_so(console, new_session):
    assert "No messages yet" in words(console.get(url(new_session())))


def test_long_output_is_folded_and_a_click_away(console, new_session):
    session = new_session(user("Go"), assistant(None, call("a")), result("a", f"{filler(300)} END"))
    assert "END" not in words(console.get(url(session)))
    assert "END" in words(console.get(url(session, "parts/3/text/"), headers=HTMX))
    assert "END" not in words(console.get(url(session, "parts/3/text/?folded"), headers=HTMX))


def test_a_huge_part_is_read_a_stretch_at_a_time(console, collected):
    part = first_with(collected, "collected")
    Part.objects.filter(id=part.id).update(text="a" * TEXT_PAGE_CHARS + "b" * 10_000_000)
    (row,) = read_rows(collected, [part.group])
    assert len(row.parts[-1].excerpt.text) == PREVIEW_CHARS
    assert len(console.get(url(collected, f"parts/{part.number}/"), follow=True).content) < 150_000
    address = url(collected, f"parts/{part.number}/text/")
    assert f"?start={TEXT_PAGE_CHARS}" in console.get(address).text
    rest = console.get(f"{address}?start={TEXT_PAGE_CHARS}", headers=HTMX).text
    assert f">{'b' * TEXT_PAGE_CHARS}<" in rest


def test_raw_json_is_the_message_as_it_was_received(console, new_session):
    message = user("a\x00b \ud83d") | {"x_custom": [1]}
    session = new_session(message)
    assert console.get(url(session, "messages/1/raw.json")).json() == message
    assert "x_custom" in console.get(url(session, "messages/1/raw/"), headers=HTMX).text


@pytest.mark.parametrize("rest", ["", "payload/", "log/", "runs/1/", "changes/?row=4&stamp=0"])
def test_queries_do_not_grow_with_the_session(console, collected, rest):
    few = queries(console, url(collected, rest))
    for start in (100, 200):
        add(collected, *rounds(40, start=start))
    assert queries(console, url(collected, rest)) == few <= 31


def test_a_hosted_tools_blocks_are_named(console, new_session):
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    session = new_session()
    add(session, user("Go."), assistant([use, found, {"type": "new"}]), dialect=Dialect.ANTHROPIC)
    for page in (
        words(console.get(url(session, rest))) for rest in ("", "payload/?format=anthropic")
    ):
        assert re.search("web_search Hosted tool.*Result Hosted tool.*Provider’s block", page)
