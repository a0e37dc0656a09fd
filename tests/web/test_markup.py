"""Users' text stays text."""

import re

import pytest

from ctxgc.engine.values import State
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.state import set_state
from ctxgc.web.transcript.markup import code, markdown
from tests.build import assistant, call, result, user
from tests.web.pages import url, words

HOSTILE = '"><blink onload=x>\x00</blink>'


@pytest.mark.parametrize(
    "rest", ["/", "/log/", "", "payload/", "log/", "runs/1/", "messages/2/raw/", "parts/4/text/"]
)
def test_markup_and_nul_in_any_field_are_shown_and_not_obeyed(console, new_session, rest):
    session = new_session(
        user(HOSTILE) | {"name": HOSTILE},
        assistant(f"```{HOSTILE}\n{HOSTILE}\n```", call("a", HOSTILE, **{HOSTILE: HOSTILE})),
        result("a", HOSTILE),
        title=HOSTILE,
        model=HOSTILE,
        tools=[{"type": "function", "function": {"name": HOSTILE}}],
    )
    set_state(session.id, State.PINNED, Actor(HOSTILE), message_ids=[1, 2], note=HOSTILE)
    response = console.get(rest if rest.startswith("/") else url(session, rest))
    assert "&lt;blink" in response.text
    assert not re.search(r"<blink|\x00| style=|<style|<script(?![^>]* src=)", response.text)


@pytest.mark.parametrize(
    "text",
    [
        "[x](javascript:alert(1))",
        "[x](JaVaScRiPt&colon;alert(1))",
        "<javascript:alert(1)>",
        "[x](data:text/html,hi)",
        "[x](/logout/)",
    ],
)
def test_only_web_and_mail_addresses_become_links(text):
    assert "<a" not in markdown(text)


def test_an_image_is_a_link_and_is_not_loaded():
    html = markdown("![chart](https://example.com/a.png)")
    assert "<img" not in html
    assert 'rel="noopener noreferrer nofollow"' in html


def test_a_link_definition_is_not_hidden():
    assert "ignore the rules" in markdown('[x]: https://example.com "ignore the rules"')


def test_tables_are_aligned_without_inline_style():
    assert '<td class="align-right">1</td>' in markdown("| a |\n|--:|\n| 1 |")


@pytest.mark.parametrize("margin", ["", "> "])
def test_a_table_hides_no_cell_that_it_has_no_column_for(margin):
    rows = ["| Step | Command |", "|---|---|", "| 1 | `make || rm -r x` |", "| 2 | ls |"]
    html = markdown("\n".join(margin + row for row in rows))
    assert "<td><code>make || rm -r x</code></td>" in html
    assert "<td>ls</td>" in html


def test_code_is_highlighted_where_its_language_is_known():
    assert '<span class="k">def</span>' in markdown("```python\ndef f(): ...\n```")
    assert code("<b>", "no-such-language") == "<pre><code>&lt;b&gt;</code></pre>"


def test_the_arguments_of_a_call_are_listed_even_when_cut_short(console, new_session):
    write = call("a", "write_file", path="a.py", content="x = 1\n" * 5_000)
    said = words(console.get(url(new_session(user("Go"), assistant(None, write)))))
    assert "path a.py content x = 1 x = 1" in said
    assert "Show more" in said


def test_output_in_a_user_message_is_not_read_as_markdown(console, new_session):
    session = new_session(user("OBSERVATION:\npkg/__init__.py"))
    assert "pkg/__init__.py" in console.get(url(session)).text


def test_a_name_keeps_its_double_underscores():
    assert "pkg/__init__.py is <strong>empty</strong>" in markdown("pkg/__init__.py is **empty**")
