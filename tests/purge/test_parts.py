import json

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.formats.messages import read_messages
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.facts import restore_fact
from ctxgc.sessions.history import export_json
from ctxgc.sessions.setup import Setup, configure, create_child
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import override
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    system,
    user,
)
from tests.purge.scanning import PIECES, SECRET, assert_gone, purge_parts, purge_string
from tests.purge.test_pieces import claude_code_log
from tests.purge.test_strings import text, thinking, use
from tests.scripted import SECTIONS, reply

IMAGE = {"type": "image_url", "image_url": {"url": f"https://a.test/{SECRET}"}}
CUSTOM = {"id": "a", "type": "custom", "custom": {"name": "patch", "input": SECRET}}
SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": SECRET}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": SECRET}]},
    {**text("So."), "citations": [{"cited_text": SECRET}]},
]
OPENAI = [
    (2, [assistant(SECRET, call("a"))]),
    (3, [assistant("Kept.", call("a", key=SECRET), call("b")), result("a", "Kept.")]),
    (2, [assistant(None, CUSTOM)]),
    (2, [{**assistant(), "function_call": {"name": "f", "arguments": json.dumps([SECRET])}}]),
    (3, [assistant(None, call("a")), result("a", [text(SECRET), IMAGE])]),
    (3, [user(f"Kept.\n```\n{SECRET}\n```\nKept too.")]),
    (3, [user([text("Kept."), IMAGE])]),
    (2, [{**assistant("Kept."), "reasoning_content": SECRET}]),
    (2, [{**assistant("Kept."), "reasoning_details": [{"data": SECRET}]}]),
    (2, [{**assistant(), "refusal": SECRET}]),
]
ANTHROPIC = [
    (2, [assistant([thinking(SECRET), text("Kept.")])]),
    (3, [assistant([thinking("Hm."), use("a", key=SECRET)])]),
    (
        3,
        [
            assistant([use("a")]),
            user([{"type": "tool_result", "tool_use_id": "a", "content": SECRET}]),
        ],
    ),
    (2, [assistant(SEARCH)]),
]


@pytest.mark.parametrize(
    ("dialect", "number", "messages"),
    [*((Dialect.OPENAI, *case) for case in OPENAI), *((Dialect.ANTHROPIC, *c) for c in ANTHROPIC)],
)
def test_any_kind_of_part_goes_and_its_neighbours_stay(new_session, dialect, number, messages):
    session = new_session()
    add(session, user("Go."), *messages, dialect=dialect)
    purge_parts(session, number)
    assert_gone(*PIECES)
    exported = export_json(session, dialect)["messages"]
    assert len(read_messages(exported, dialect)) == 1 + len(messages)
    assert json.dumps(exported).count("Kept") == json.dumps(messages).count("Kept")


def test_revisions_stubs_hints_the_ledger_and_the_title_go_with_it(resend):
    history = [user(f"{SECRET} is mine"), assistant(None, call("a", key=SECRET))]
    history += [result("a", filler(400)), *rounds(14)]
    session = resend(*history, budget=2_500).session
    edit_part(session.id, 1, "Edited to ferret52.", OPERATOR)
    purge_parts(session, 1, 2)
    assert_gone(*PIECES)
    assert purge_parts(session, 2).places == {}


def test_a_title_that_was_cut_from_it_goes_from_the_log_of_settings_too(new_session):
    session = new_session(user(f"{SECRET} is mine"), assistant("Hm."), title=f"{SECRET} is mine")
    configure(session.id, Setup(title="Renamed"), OPERATOR)
    purge_parts(session, 1)
    assert_gone(*PIECES)
    assert session.runs.get(number=1).settings_changed == {"title": ["[purged]", "Renamed"]}


@pytest.mark.parametrize(
    ("prompt", "number"),
    [
        (f"<system-reminder>Be brief.</system-reminder>\n{SECRET} is mine", 1),
        (f"<system-reminder>Run:\n```\nmake\n```\n</system-reminder>\n{SECRET} is mine", 3),
        (f"<task>{SECRET} is mine</task>", 1),
        (f"Use:\n```\n{SECRET}\n```\nThanks.", 2),
    ],
)
def test_a_title_goes_with_any_part_that_it_quotes(resend, prompt, number):
    session = resend(user(prompt)).session
    assert SECRET in session.title
    assert "<" not in session.title
    purge_parts(session, number)
    assert_gone(*PIECES)


def test_the_title_that_a_log_was_given_goes_too(load):
    prompt = f"<ide_opened_file>a.py</ide_opened_file>{SECRET} is mine"
    blocks = [text("<system-reminder>Be brief.</system-reminder>"), text(f"Hi. {prompt}")]
    (imported,) = load(claude_code_log("one", blocks), "one.jsonl")
    assert imported.session.title == f"Hi. {SECRET} is mine"
    purge_parts(imported.session, 2)
    assert_gone(*PIECES)


def test_a_second_purge_finds_its_block_after_the_first_has_removed_one(new_session):
    session = new_session()
    turn = assistant([thinking("Hm."), text(SECRET), text("Kept."), use("a", key=SECRET)])
    add(session, user("Go."), turn, dialect=Dialect.ANTHROPIC)
    for number in (2, 3, 5):
        purge_parts(session, number)
    left = [text("[purged]"), text("Kept."), use("a", _="[purged]")]
    assert export_json(session, Dialect.ANTHROPIC)["messages"][1] == assistant(left)
    assert_gone(*PIECES)


def test_a_pin_stays_a_pin(new_session):
    session = new_session(user("Go."), assistant(SECRET), user("On."))
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[2])
    purge_parts(session, 2)
    assert (part(session, 2).state, sent(session)[1]) == ("PINNED", assistant("[purged]"))


def test_paraphrases_go_from_branches_and_sub_agents_too(resend, provider, owner):
    history = [user("Go."), assistant(f"The key is {SECRET}."), *rounds(12)]
    session = resend(*history, key="k", policy="threshold").session
    provider.script = [reply(SECTIONS.format("It named three animals."))]
    summarize(session)
    override(session.id, "Three animals, by hand.", OPERATOR)
    child = create_child(session.id, owner, OPERATOR, Setup())
    grandchild = create_child(child.id, owner, OPERATOR, Setup())
    branch = resend(*history[:-1], result("c11", "other"), key="k").session
    assert all("animals" in sent_text(each) for each in (session, branch, grandchild))
    purge_parts(branch, 2)
    assert_gone("animals", *PIECES)
    assert "module_0" in sent_text(session)


def test_it_stays_out_when_the_client_edits_trims_revises_or_compacts(resend):
    history = [user("Go."), assistant("Ok."), user(f"Look:\n```\n{SECRET}\n```\nRemember.")]
    history += [assistant("Yes."), user("More.")]
    session = resend(*history, key="k").session
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[5])
    purge_parts(session, 4)
    assert resend(*history, key="k").session == session
    revised = user(history[2]["content"] + " Always.")
    for messages in (
        [*history[:-1], user("Other.")],
        history[2:],
        [revised, *history[3:]],
        [user("Summary so far: a look."), assistant("I see."), revised, *history[3:]],
    ):
        context = resend(*messages, key="k")
        assert (context.session, "Remember." in str(context.render())) == (session, True)
        assert_gone(*PIECES)
    assert session.parts.filter(state="PINNED", fate="live").count() == 1


def test_purged_system_text_is_not_taken_again_when_its_date_changes(resend):
    session = resend(system(f"Monday {SECRET}"), user("Go.")).session
    purge_parts(session, 1)
    assert resend(system(f"Tuesday {SECRET}"), user("Go."), assistant("Ok.")).session == session
    assert_gone(*PIECES)


def test_the_record_that_it_was_imported_from_goes(load):
    turns = [{"from": "human", "value": "Go."}, {"from": "gpt", "value": SECRET}]
    (imported,) = load([{"conversations": turns}])
    purge_parts(imported.session, 2)
    assert load([{"conversations": turns}])[0].added == 0
    assert_gone(*PIECES)


def test_the_notes_on_restoring_a_fact_do_not_keep_it(new_session):
    session = new_session(user("Go."), assistant("Mail wombat91@example.test."), user("On."))
    run = set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    restore_fact(run.facts.get(name="wombat91@example.test"), OPERATOR)
    purge_parts(session, 2)
    assert part(session, 2).state_note == "Restores [purged], lost in run 1"
    assert_gone("wombat91")


def test_a_summary_by_hand_goes_with_a_part_that_a_string_was_purged_from_before(new_session):
    session = new_session(user("Go."), assistant(f"Ines Varga has {SECRET}."), *rounds(8))
    summarize(session)
    override(session.id, "The key is with Varga.", OPERATOR)
    purge_string()
    purge_parts(session, 2)
    assert_gone("varga")
