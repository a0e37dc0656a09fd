import json

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.models import Ban, Purge
from ctxgc.purge import requests
from ctxgc.purge.preview import preview_string
from ctxgc.sessions.collect import collect
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.setup import Setup, create_child
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.editing import override, revert
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    part,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    user,
    work,
)
from tests.purge.scanning import PIECES, SECRET, assert_gone, columns_with, purge_string
from tests.scripted import SECTIONS, reply


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": "c2lnbmVk"}


def use(id, **input):
    return {"type": "tool_use", "id": id, "name": "run", "input": input}


def answer(id):
    return user([{"type": "tool_result", "tool_use_id": id, "content": "fine"}])


def test_only_the_string_goes(new_session):
    session = new_session({**user(f"Use {SECRET} now."), "extra": 1}, assistant("Yes."))
    purge_string()
    assert export_json(session, Dialect.OPENAI)["messages"] == [
        {**user("Use [purged] now."), "extra": 1},
        assistant("Yes."),
    ]


@pytest.mark.parametrize(
    "messages",
    [
        [user(SECRET.upper())],
        [user(SECRET.replace("/", "\\/").replace("+", "\\u002b"))],
        [user([text(f"a {SECRET[:14]}"), text(f"{SECRET[14:]} b")])],
        [assistant(None, call("a")), result("a", [text(SECRET[:14]), text(SECRET[14:])])],
        [assistant(None, call("a", body=json.dumps({"k": SECRET}).replace("/", "\\/")))],
        [assistant(None, call("a", **{SECRET: 1}))],
        [{**assistant("Hm."), "reasoning_content": SECRET}],
        [{**assistant("Hm."), "reasoning_details": [{"type": "reasoning.text", "text": SECRET}]}],
        [
            user(
                [
                    text("See"),
                    {"type": "image_url", "image_url": {"url": f"https://a.test/{SECRET}"}},
                ]
            )
        ],
        [{**user("Hi."), "unknown": {"deep": [SECRET]}}],
    ],
)
def test_it_is_found_however_it_was_written(new_session, messages):
    new_session(user("Go."), *messages)
    assert purge_string().session_count == 1
    assert_gone(*PIECES)


def test_one_with_line_ends_and_quotes_is_found_in_arguments_and_across_a_fence(new_session):
    string = 'wombat91 "é"\n```\nferret52\n```'
    new_session(user(f"a\n{string}\nb"), assistant(None, call("a", file=string)))
    new_session(user(string.replace("\n", "\r\n")))
    assert purge_string(string).session_count == 2
    assert_gone(*PIECES)


@pytest.mark.parametrize("string", ["4111111111111111", '1111, "to": "x'])
def test_arguments_stay_a_json_object(new_session, string):
    session = new_session(user("Pay."), assistant(None, call("a", card=4111111111111111, to="x")))
    purge_string(string)
    assert json.loads(part(session, 2).text)["card"] == "[purged]"
    assert_gone(string)


def test_ids_and_names_stay_ones_that_a_provider_takes(new_session):
    id = "call_wombat91"
    session = new_session(user("Go."), assistant(None, call(id, "get_wombat91")), result(id, "ok"))
    purge_string("wombat91")
    assert sent(session)[1]["tool_calls"] == [call("call__purged_", "get__purged_")]
    assert_gone("wombat91")


def test_signed_reasoning_goes_whole_and_so_does_what_was_signed_after_it(new_session):
    session = new_session()
    turns = [assistant([thinking(words), text("Ok.")]) for words in ("early", SECRET, "late")]
    add(session, *(m for turn in turns for m in (user("On."), turn)), dialect=Dialect.ANTHROPIC)
    purge_string()
    blocks = [b for m in sent(session, Dialect.ANTHROPIC) for b in m["content"]]
    assert [b for b in blocks if "thinking" in b] == [thinking("early")]
    assert_gone(*PIECES)


def test_a_signed_turn_under_way_is_sent_with_no_call_that_lacks_its_reasoning(new_session):
    session = new_session()
    turn = assistant([thinking("Plan."), use("a", key=SECRET), use("b")])
    add(session, user("Go."), turn, answer("a"), dialect=Dialect.ANTHROPIC)
    purge_string()
    add(session, answer("b"), dialect=Dialect.ANTHROPIC)
    said = json.dumps(sent(session, Dialect.ANTHROPIC))
    assert "tool_use" not in said
    assert "thinking" not in said
    assert said.count("fine") == 2
    assert_gone(*PIECES)


def test_the_payload_before_the_string_is_as_it_was_and_the_cached_heap_is_not_used(
    new_session, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        session = new_session(user("Go."), *rounds(3), user(SECRET))
    before = sent(session)
    purge_string()
    assert sent(session) == [*before[:-1], user("[purged]")]


def test_the_payload_still_fits_if_the_mark_is_longer(new_session):
    session = new_session(user("Go."), assistant("Ok."), user(" stone" * 700), budget=1_000)
    purge_string("stone stone")
    session.refresh_from_db()
    assert session.payload_tokens <= 1_000
    assert_gone("stone stone")


def test_nothing_before_a_purge_can_be_undone_and_what_follows_it_can(new_session):
    session = new_session(user("Go."), assistant(SECRET), *rounds(12), keep_last_n_messages=2)
    edit_part(session.id, 2, "Edited.", OPERATOR)
    purge_string()
    before = sent(session)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    undo(session.id, OPERATOR)
    assert sent(session) == before
    with pytest.raises(Refused, match="since the purge"):
        undo(session.id, OPERATOR)
    assert_gone(*PIECES)


def test_a_summary_that_was_made_from_it_is_made_again(new_session, provider):
    session = new_session(user("Go."), assistant(SECRET), *rounds(12), policy="threshold")
    provider.script = [reply(SECTIONS.format("A key that ends in lemur63."))]
    summarize(session)
    override(session.id, f"Mine, with {SECRET}.", OPERATOR)
    purge_string()
    assert "module_0" in sent_text(session)
    assert session.summaries.get(number=2).text == "Mine, with [purged]."
    with pytest.raises(Refused, match="has been purged"):
        revert(session.id, 1, OPERATOR)
    assert work(session).status == "done"
    assert session.summary.number == 3
    assert_gone(*PIECES)


@pytest.mark.parametrize("child_first", [True, False])
def test_a_childs_copy_of_that_summary_goes_whichever_is_reached_first(
    new_session, provider, owner, child_first
):
    session = new_session(user("Go."), assistant(SECRET), *rounds(12), policy="threshold")
    provider.script = [reply(SECTIONS.format(f"{SECRET} ends in lemur63."))]
    summarize(session)
    create_child(session.id, owner, OPERATOR, Setup(), id="a" if child_first else "z")
    assert purge_string().session_count == 2
    assert_gone(*PIECES)


def test_within_a_session_it_reaches_relatives_and_no_others(new_session, owner):
    session, other = new_session(user(SECRET)), new_session(user(SECRET))
    child = create_child(session.id, owner, OPERATOR, Setup())
    add(child, user(SECRET))
    purge_string(session=session)
    later = create_child(session.id, owner, OPERATOR, Setup())
    for each in (session, later, other):
        add(each, user(SECRET))
    counts = [sent_text(each).count(SECRET) for each in (session, child, later, other)]
    assert counts == [0, 0, 0, 2]


def test_the_preview_shows_where_without_showing_it_and_changes_nothing(new_session):
    session = new_session(user(f"Use {SECRET}."), *rounds(12), title=SECRET, budget=2_000)
    new_session(user("Clean."))
    collect(session.id, OPERATOR)
    (reach,) = preview_string(SECRET, None).sessions
    assert (reach.title, reach.excerpts) == ("[purged]", [(1, "Use [purged].")])
    assert reach.places == {"messages": 1, "parts": 1, "session details": 1}
    assert SECRET in part(session, 1).text
    assert preview_string(SECRET, None, seconds=0).unsearched == 2


@pytest.mark.parametrize("string", ["short", " \n", "assistant", "[purged]", "x" * 20_001])
def test_a_string_that_would_wreck_the_store_is_refused(db, string):
    with pytest.raises(Refused):
        requests.purge_string(string, None, OPERATOR)
    assert not Purge.objects.exists()


def test_the_entry_never_holds_the_string_and_the_hash_depends_on_the_key(db, settings):
    requests.purge_string(SECRET, None, OPERATOR, note=f"{SECRET} leaked")
    settings.SECRET_KEY = "another" * 8
    requests.purge_string(SECRET, None, OPERATOR)
    assert Purge.objects.earliest("id").note == "[purged] leaked"
    assert len({ban.digest for ban in Ban.objects.all()}) == 2
    assert columns_with(*PIECES) == set()
