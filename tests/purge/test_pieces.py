"""A string that was cut short or encoded."""

import base64
import json
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxgc.engine.values import State
from ctxgc.formats.hash_chain import keyed_digest
from ctxgc.models import Ban, Purge, Session
from ctxgc.purge import requests
from ctxgc.purge.text.finder import StringFinder, _shape_table
from ctxgc.purge.text.scrubbing import scrub_text
from ctxgc.purge.work import run_next_purge
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.resending.keys import hashing_key
from ctxgc.sessions.setup import update_tags
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, part, user
from tests.purge.scanning import KEY, assert_gone, encoded, purge_string, runs_of


def without(string, text):
    return scrub_text(text, StringFinder(StringFinder.of(string, b"key").traces, b"key"))


def claude_code_log(id, prompt):
    line = {"sessionId": id, "uuid": "u1", "parentUuid": None, "type": "user"}
    return json.dumps(line | {"message": user(prompt)}) + "\n"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("abcXYZ0189/+é日😀", min_size=20, max_size=80), st.data())
def test_any_twenty_characters_go_wherever_they_stand(string, data):
    start = data.draw(st.integers(0, len(string) - 20))
    end = data.draw(st.integers(start + 20, len(string)))
    before = data.draw(st.text(".è旦", max_size=12))
    assert without(string, f"{before}{string[start:end]}è.") == f"{before}[purged]è."


@pytest.mark.parametrize("string", [KEY, "日本語の秘密の合言葉はここにあります今日も明日も"])
def test_nineteen_characters_stay(string):
    assert without(string, f"({string[2:21]})") == f"({string[2:21]})"


def test_indentation_ruled_lines_and_the_formats_words_are_no_pieces():
    common = [f"a:\n{' ' * 24}b", "-" * 30, "web_search_tool_result"]
    string = f"{KEY}{'|'.join(common)}"
    assert [without(string, text) for text in common] == common
    assert without(string, string) == "[purged]"


@pytest.mark.parametrize("string", [KEY, "493817", "pä$$ wörd?>>~", 'a "b" 100%41 sure'])
def test_encoded_copies_go_and_what_surrounds_them_stays(string):
    wrapped = textwrap.fill(encoded(string)[1], 6, subsequent_indent="    ", break_on_hyphens=False)
    forms = [*encoded(string), quote_plus(string), quote(quote(string)), json.dumps(string)[1:-1]]
    forms += [quote(encoded(string)[3], safe=""), wrapped.replace("\n", "\r\n")]
    for form in forms:
        left = without(string, f"Authorization: {form} afterwards")
        assert (left.split()[0], left.split()[-1]) == ("Authorization:", "afterwards")
        assert "[purged]" in left
        assert len("".join(left.replace("[purged]", "").split()[1:-1])) <= 14, form


def test_encoded_copies_are_purged_and_kept_out(new_session):
    data = base64.b64encode(f"KEY={KEY}".encode()).decode()
    file = {"type": "file", "file": {"file_data": f"data:text/plain;base64,{data}"}}
    messages = [*map(user, encoded(KEY)), user([file])]
    new_session(*messages)
    purge_string(KEY)
    new_session(*messages)
    assert_gone(*runs_of(KEY, data, *encoded(KEY)))


@pytest.mark.parametrize("lead", [17, 37, 66])
def test_a_title_that_was_cut_from_it_goes_and_does_not_come_with_a_later_log(load, lead):
    prompt = f"{'Deploy it. ' * 9}"[:lead] + f"{KEY} is the key"
    (first,) = load(claude_code_log("one", prompt), "one.jsonl")
    assert KEY[:12] in first.session.envelope["title"]
    purge_string(KEY)
    for id in ("two", "one"):
        load(claude_code_log(id, prompt), f"{id}.jsonl")
    assert Session.objects.count() == 2
    assert_gone(KEY[:12], *runs_of(KEY))


def test_a_worker_finds_pieces_of_a_string_that_is_nowhere_whole(new_session):
    new_session(user(f"It ends in {KEY[-20:]}."), title=f"{KEY[:42]}…")
    requests.purge_string(KEY, None, OPERATOR)
    assert run_next_purge()
    assert Purge.objects.get().status == "done"
    assert_gone(*runs_of(KEY))


def test_a_note_or_a_tag_does_not_bring_it_back(new_session):
    session = new_session(user("Go."))
    purge_string(KEY)
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[1], note=f"has {KEY}")
    edit_part(session.id, 1, "Stop.", OPERATOR, note=KEY)
    update_tags(session.id, OPERATOR, add=[KEY[:40]])
    assert_gone(*runs_of(KEY))


def test_a_ban_of_the_first_release_keeps_the_whole_string_out(new_session):
    data, key = KEY.lower().encode(), hashing_key()
    shape, digest = data[:16].translate(_shape_table(key)).decode(), keyed_digest(data, key)
    purge = Purge.objects.create(kind="string", status="done", actor="dana")
    Ban.objects.create(purge=purge, kind="string", size=len(data), shape=shape, digest=digest)
    session = new_session(user(KEY))
    add(session, assistant(quote(KEY, safe="")))
    assert [part(session, 1).text, part(session, 2).text] == ["[purged]"] * 2


def test_what_is_kept_of_a_string_finds_nothing_without_the_secret_key():
    ours = StringFinder.of(KEY, b"ours").traces
    assert StringFinder(ours, b"ours").find(KEY)
    assert not StringFinder(ours, b"theirs").find(KEY)
