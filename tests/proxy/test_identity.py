"""Which session a request belongs to."""

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.models import Exchange, Session
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import override
from tests.build import (
    OPERATOR,
    assistant,
    call,
    chat,
    filler,
    part,
    result,
    rounds,
    summarize,
    system,
    user,
)
from tests.upstream import anthropic_says, openai_says

OKS = [user("ok"), assistant("ok"), user("ok")]


@pytest.fixture
def keyed(http):
    http.headers["X-Ctxgc-Session"] = "k"


def history(session):
    return export_json(session, Dialect.OPENAI)["messages"]


@pytest.mark.parametrize("key", [{}, {"Session": "chat/7"}])
def test_a_resent_history_adds_nothing_and_real_repeats_survive(ask, upstream, key):
    for messages in (OKS, OKS, [*OKS, *OKS[1:]], *[OKS] * len(key)):
        assert ask(*messages, **key).status_code == 200
        assert upstream.requests[-1]["messages"] == messages
    assert history(Session.objects.get())[:-1] == [*OKS, *OKS[1:]]


def test_two_tokens_and_two_keys_never_share_a_session(ask, http, new_token):
    ids = {
        ask(*OKS, **key).headers["X-Ctxgc-Session-Id"]
        for key in ({}, {"Session": "a"}, {"Session": "b"})
    }
    http.headers["X-Ctxgc-Token"] = new_token()
    ids |= {ask(*OKS, **key).headers["X-Ctxgc-Session-Id"] for key in ({}, {"Session": "a"})}
    assert len(ids) == 5


def test_conversations_that_share_only_their_system_text_are_unrelated(ask):
    for text in ("One", "Two"):
        ask(system("Be kind."), user(text))
    assert [session.parent for session in Session.objects.all()] == [None, None]


def test_a_changed_date_in_the_system_text_is_a_revision(ask, upstream):
    ask(system("Monday"), user("ok"))
    ask(system("Tuesday"), *OKS)
    assert upstream.requests[-1]["messages"] == [system("Tuesday"), *OKS]
    assert Session.objects.get().runs.get().kind == "edit"


@pytest.mark.parametrize(("key", "sessions"), [({}, 2), ({"Session": "k"}, 1)])
def test_an_edited_opening_keeps_its_pins_prunes_and_edits(ask, upstream, key, sessions):
    start = [user("Go."), *rounds(25)]
    ask(*start, user("Left."), Budget=3000, **key)
    first = Session.objects.get()
    set_state(first.id, State.PINNED, OPERATOR, message_ids=[3])
    set_state(first.id, State.PRUNED, OPERATOR, message_ids=[len(start)])
    edit_part(first.id, 1, "Go carefully.", OPERATOR)
    ask(*start, user("Right."), **key)
    ask(*start, user("Right."), assistant("ok"), user("On."), **key)

    sent = upstream.requests[-1]["messages"]
    assert [session.budget for session in Session.objects.all()] == [3000] * sessions
    assert (sent[0], start[2] in sent, start[-1] in sent) == (user("Go carefully."), True, False)
    assert "Left." not in str(sent)
    assert first.messages.get(number=len(start) + 1).raw == user("Left.")


def test_another_reply_to_an_opening_with_no_key_makes_a_branch(ask, upstream):
    upstream.script = [openai_says(assistant("First.")), openai_says(assistant("Second."))]
    start = [user("Go."), *rounds(25)]
    ask(*start, Budget=3000)
    set_state(Session.objects.get().id, State.PINNED, OPERATOR, message_ids=[3])
    branch = Session.objects.get(id=ask(*start).headers["X-Ctxgc-Session-Id"])
    assert upstream.requests[-1]["messages"][-1] == start[-1]
    assert start[2] in upstream.requests[-1]["messages"]
    assert [history(s)[-1]["content"] for s in (branch.parent, branch)] == ["First.", "Second."]
    assert part(branch, 4).state == "PINNED"


def test_a_reply_goes_out_again_in_the_form_that_the_client_gives_it(ask, upstream):
    upstream.script = [openai_says(assistant(" ok\n") | {"reasoning_content": "Hmm."})]
    ask(user("ok"))
    ask(*OKS)
    assert upstream.requests[-1]["messages"][1].keys() == {"role", "content"}
    session = Session.objects.get()
    assert history(session)[:3] == OKS
    assert session.messages.get(number=2).reply["reasoning_content"] == "Hmm."


def test_cache_markers_move_without_changing_the_history_and_outlive_a_run(ask, upstream):
    def text(words, marked=False):
        return [
            {
                "type": "text",
                "text": words,
                **({"cache_control": {"type": "ephemeral"}} if marked else {}),
            }
        ]

    upstream.default = anthropic_says(text("ok"))
    earlier, prompt = [], text("Be kind.", marked=True)
    for n in range(12):
        request = [*earlier, user(text(filler(300, n), marked=True))]
        assert ask(*request, to="anthropic", system=prompt, Budget=3000).status_code == 200
        sent = upstream.requests[-1]
        marked = [at for at, m in enumerate(sent["messages"]) if "cache_control" in str(m)]
        assert (sent["system"], sent["messages"][-1]) == (prompt, request[-1])
        assert marked[:-1] == ([] if sent["messages"] == request else [0])
        earlier += [user(text(filler(300, n))), assistant(text("ok"))]
    assert len(sent["messages"]) < len(request)
    assert Session.objects.get().message_count == 25


def test_a_question_that_was_asked_before_goes_out_with_its_own_system_text(ask, upstream):
    for language in ("French", "German", "French"):
        request = [system(f"Translate into {language}."), user("Good morning")]
        ask(*request)
        assert upstream.requests[-1]["messages"] == request


@pytest.mark.parametrize("change", ["system text appears", "trimmed", "result cleared"])
def test_pins_and_prunes_follow_their_messages_past_an_earlier_change(ask, upstream, change):
    start = [user("Go."), *rounds(2), assistant("Which?"), user("hunter2"), *rounds(1, start=2)]
    ask(*start, Session="k")
    first = Session.objects.get()
    set_state(first.id, State.PRUNED, OPERATOR, message_ids=[7])
    set_state(first.id, State.PINNED, OPERATOR, message_ids=[6])
    changed = {
        "system text appears": [system("Monday"), *start],
        "trimmed": [start[0], *start[3:]],
        "result cleared": [*start[:2], {**start[2], "content": "[cleared]"}, *start[3:]],
    }[change]
    ask(*changed, assistant("ok"), user("On."), Session="k")
    assert "hunter2" not in str(upstream.requests[-1])
    assert Session.objects.latest("appended").parts.get(state="PINNED").text == "Which?"


def test_a_branch_keeps_the_summary_and_does_not_make_it_again(ask, upstream):
    start = [user("Go."), *rounds(12)]
    ask(*start, user("Left."), Policy="threshold", Session="k")
    summarize(parent := Session.objects.get())
    override(parent.id, "By hand.", OPERATOR)
    ask(*start, user("Right."), Session="k")
    ask(*start, user("Right."), *OKS[1:], Session="k")
    asked = ask(*start, user("Left."), *OKS[1:], Session="k")
    branch = Session.objects.get(id=asked.headers["X-Ctxgc-Session-Id"], parent=parent)
    assert "By hand." in str(upstream.requests[-1])
    assert start[2] not in upstream.requests[-1]["messages"]
    covered = [s.parts.filter(coverage="summary").count() for s in (parent, branch)]
    assert covered[0] == covered[1] > 0


def test_system_text_goes_out_in_the_clients_own_blocks(ask, upstream):
    upstream.default = anthropic_says([{"type": "text", "text": "ok"}])
    static = {"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}
    clock = {"type": "text", "text": "It is 10:01."}
    for turn, prompt in enumerate([[static], [static, clock], [clock]]):
        ask(user("ok"), *OKS[1:] * turn, to="anthropic", system=prompt)
        assert upstream.requests[-1]["system"] == prompt


def test_a_reply_that_becomes_a_prefill_is_sent_as_the_client_trimmed_it(ask, upstream):
    upstream.default = anthropic_says([{"type": "text", "text": "First half\n\n"}])
    ask(user("Write."), to="anthropic")
    ask(user("Write."), assistant("First half"), to="anthropic")
    assert upstream.requests[-1]["messages"][-1] == assistant("First half")


def test_reasoning_goes_back_in_the_field_that_the_client_puts_it_in(ask, upstream):
    upstream.script = [openai_says(assistant("ok") | {"reasoning": "Hmm."})]
    ask(user("ok"))
    ask(user("ok"), echo := assistant("ok") | {"reasoning_content": "Hmm."}, user("ok"))
    assert upstream.requests[-1]["messages"][1] == echo


def test_a_call_with_no_name_and_legacy_declarations_do_not_stop_collection(ask, upstream):
    nameless = [assistant(None, call("x", name="")), result("x", "No such tool.")]
    functions = [{"name": "f", "description": filler(500)}]
    ask(user("Go."), *rounds(25), *nameless, Budget=3000, functions=functions)
    assert (
        upstream.requests[-1]["messages"][-2]["tool_calls"][0]["function"]["name"] == "unnamed_tool"
    )
    assert Session.objects.get().tool_tokens > 500
    assert Session.objects.get().run_count


@pytest.mark.parametrize("key", [{}, {"Session": "k"}])
def test_system_messages_may_come_move_and_go_within_one_session(ask, upstream, key):
    upstream.default = openai_says(reply := assistant(filler(60)))
    talk = [message for n in range(6) for message in (user(f"Ask {n}."), reply)]
    kind, note = system("Be kind."), system("Mind the time.")
    requests = [
        talk[:1],
        [kind, *talk[:3]],
        [kind, *talk[:5], note],
        [kind, *talk[:7], note],
        [kind, *talk[:7], note],  # a retry
        [system("Recalled."), kind, *talk[:4], note, *talk[4:9]],
        talk[:11],
    ]
    for messages in requests:
        ask(*messages, **key)
        assert upstream.requests[-1]["messages"] == messages
        assert history(Session.objects.get())[:-1] == messages
    assert Session.objects.get().messages.filter(role="system").count() == 3
    assert not Exchange.objects.exclude(fault="").exists()


@pytest.mark.usefixtures("keyed")
def test_an_edit_to_system_text_stays_with_it_when_another_comes_before_it(ask, upstream):
    ask(system("Be kind."), user("ok"))
    edit_part(Session.objects.get().id, 1, "Be brief.", OPERATOR)
    ask(system("Recalled."), system("Be kind."), *OKS)
    assert upstream.requests[-1]["messages"] == [system("Recalled."), system("Be brief."), *OKS]


@pytest.mark.usefixtures("keyed")
def test_an_edit_keeps_the_pins_though_its_system_messages_differ(ask):
    ask(*OKS, assistant("ok"), user("Left."))
    set_state(Session.objects.get().id, State.PINNED, OPERATOR, message_ids=[3])
    ask(system("Be kind."), *OKS, assistant("ok"), user("Right."))
    pinned = Session.objects.get().parts.get(state="PINNED")
    assert (pinned.message.number, pinned.fate) == (3, "live")


@pytest.mark.usefixtures("keyed")
def test_anthropics_system_text_may_come_late(ask, upstream):
    upstream.default = anthropic_says([{"type": "text", "text": "ok"}])
    ask(user("ok"), to="anthropic")
    ask(*OKS, to="anthropic", system="Be kind.")
    assert (upstream.requests[-1]["system"], upstream.requests[-1]["messages"]) == ("Be kind.", OKS)
    assert Session.objects.count() == 1


def test_the_requests_own_cache_marker_counts_towards_the_four(ask, upstream):
    upstream.default, mark = anthropic_says([]), {"cache_control": {"type": "ephemeral"}}
    marked = [{"type": "text", "text": "Now.", **mark}]
    tools = [{"name": "ls", "input_schema": {}, **mark}]
    options = {"system": marked, "tools": tools, "Budget": 1500, **mark}
    asked = ask(user("Go."), *chat(15), assistant("ok"), user(marked), to="anthropic", **options)
    assert asked.status_code == 200
    assert Session.objects.get().run_count


@pytest.mark.usefixtures("keyed")
def test_a_system_message_with_other_settings_or_blocks_is_another_message(ask, upstream):
    upstream.default, talk = anthropic_says([{"type": "text", "text": "ok"}]), [user("ok")]
    low, high = (system([]) | {"output_config": {"effort": each}} for each in ("low", "high"))
    removal = system([{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "ls"}}])
    for last in (low, high, removal, system("Be kind."), low):
        assert ask(*talk, last, to="anthropic").status_code == 200
        assert upstream.requests[-1]["messages"] == [*talk, last]
        talk += OKS[1:]
    stored = Session.objects.get().messages.filter(role="system").order_by("number")
    assert [message.raw for message in stored] == [low, high, removal, system("Be kind."), low]


@pytest.mark.usefixtures("keyed")
def test_a_prune_stays_with_its_system_message_and_swallows_no_other(ask, upstream):
    a, b, c, d = map(system, "abcd")
    ask(a, b, user("ok"))
    set_state(Session.objects.get().id, State.PRUNED, OPERATOR, message_ids=[2])
    ask(b, c, *OKS)
    assert upstream.requests[-1]["messages"] == [c, *OKS]
    ask(c, *OKS, *OKS[1:], d)
    assert upstream.requests[-1]["messages"] == [c, *OKS, *OKS[1:], d]
