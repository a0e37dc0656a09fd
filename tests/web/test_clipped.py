import pytest

from ctxgc.engine.values import Fate, Reason
from ctxgc.web.transcript.markup import clipped
from tests.build import assistant, call, result, user
from tests.web.pages import url, words

GAP = '<span class="gap">[… part 3 clipped'


@pytest.fixture
def listing():
    lines = (f"line {n} of the listing has value_{n}" for n in range(900))
    return user("Go."), assistant(None, call("a")), result("a", "\n".join(lines))


@pytest.mark.parametrize("rest", ["", "parts/3/story/", "difference/", "payload/"])
def test_a_clipped_part_shows_what_is_sent_and_where_lines_are_missing(
    console, new_session, listing, rest
):
    session = new_session(*listing, budget=2_000)
    assert GAP in console.get(url(session, rest)).text


def test_a_preview_shows_the_lines_that_would_stay(console, new_session, listing):
    response = console.get(url(new_session(*listing), "preview/?budget=2000"))
    assert "The lines that would stay line 0 of the listing" in words(response)
    assert GAP in response.text


def test_the_reason_for_a_clip_speaks_of_its_lines(console, new_session, listing):
    session = new_session(*listing, budget=2_000)
    session.parts.filter(fate=Fate.CLIPPED).update(reason=Reason.REPEATED)
    assert "the lines left out are in a newer part" in words(console.get(url(session)))


def test_clipped_text_stays_text():
    assert clipped("<b>[…]") == '<pre><code>&lt;b&gt;<span class="gap">[…]</span></code></pre>'
