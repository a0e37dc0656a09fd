"""A request carries only its own conversation, and changes no other."""

import json
from copy import deepcopy

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.datastructures import Headers

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.replies import Reply
from ctxgc.models import Session
from ctxgc.proxy import requests
from ctxgc.sessions.edit import edit_part
from ctxgc.summaries.editing import override
from tests import items
from tests.build import OPERATOR, assistant, call, chat, result, rounds, system, user


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


HISTORIES = {
    Dialect.OPENAI: [
        system([text("Be exact.")]),
        user([text("What is my balance?")]),
        assistant([text("Looking.")], call("c1", account="main")),
        result("c1", [text("12.50")]),
        assistant([text("It is 12.50.")]),
        user([text("Thanks.")]),
    ],
    Dialect.ANTHROPIC: [
        user([text("What is my balance?")]),
        assistant([text("Looking."), {"type": "tool_use", "id": "c1", "name": "ls", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "c1", "content": [text("12.50")]}]),
        assistant([text("It is 12.50.")]),
        user([text("Thanks.")]),
    ],
    Dialect.RESPONSES: [
        user([{"type": "input_text", "text": "What is my balance?"}]),
        items.reasoning(1, "Hmm."),
        items.calls(1),
        items.output(items.calls(1), [{"type": "input_text", "text": "12.50"}]),
        items.says(1, "It is 12.50."),
        user([{"type": "input_text", "text": "Thanks."}]),
    ],
}
FIELDS = ["name", "reasoning_content", "reasoning_details", "citations", "id", "unheard_of"]
BLOCKS = ["search_result", "container_upload", "compaction", "video_url", "thinking", "unheard_of"]


def objects_in(value):
    """Messages, blocks, calls and what they hold."""
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from objects_in(item)


@st.composite
def pairs(draw):
    """Two histories that differ in one field or block, which the second may lack."""
    dialect = draw(st.sampled_from(Dialect))
    history = HISTORIES[dialect][: draw(st.integers(2, 6))]
    place = draw(st.integers(0, len(list(objects_in(history))) - 1))
    key, block = draw(st.sampled_from(FIELDS)), draw(st.sampled_from([None, None, *BLOCKS]))

    def having(value):
        messages = deepcopy(history)
        holder = list(objects_in(messages))[place]
        if value and block and dialect is Dialect.RESPONSES:
            messages.insert(place % len(messages), {"type": block, block: {"of": value}})
        elif value and block == "thinking" and holder.get("role") == "assistant":
            holder["content"].insert(0, {"type": block, "thinking": value, "signature": "s"})
        elif value and block not in (None, "thinking") and "role" in holder:
            holder["content"].append({"type": block, block: {"of": value}})
        elif value:
            holder[key] = value
        return messages

    return dialect, having("Alice"), having(draw(st.sampled_from(["Bob", "Bob", None])))


@pytest.fixture
def send(owner):
    token = create_token(owner, "bot", "agent")[0]

    def send(messages, dialect=Dialect.OPENAI, reply="Hello!", model="m", **headers):
        """What is forwarded, and the session."""
        key = "input" if dialect is Dialect.RESPONSES else "messages"
        body = json.dumps({"model": model, key: messages}).encode()
        headers = Headers({f"x-ctxgc-{name}": str(value) for name, value in headers.items()})
        forward = requests.prepare(token, dialect, headers, body)
        message = assistant(reply) if isinstance(reply, str) else reply
        requests.record(forward, message and Reply(message))
        assert not forward.exchange.fault
        sent = json.loads(forward.content)[key]
        return sent, Session.objects.get(id=forward.exchange.session_id)

    return send


@pytest.mark.slow
@pytest.mark.sqlite
@settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(pair=pairs(), key=st.sampled_from(["", "shared"]), reply=st.sampled_from(["Hello!", None]))
def test_of_two_conversations_that_differ_in_one_field_each_is_sent_as_if_it_were_alone(
    send, pair, key, reply
):
    dialect, alice, bob = pair

    def forwarded(*histories):
        with transaction.atomic():
            sent = [send(each, dialect, reply, session=key)[0] for each in histories]
            transaction.set_rollback(True)
        return sent

    (alices,), (bobs,) = forwarded(alice), forwarded(bob)
    assert "Alice" not in str(bobs)
    assert forwarded(alice, bob, alice, bob) == [alices, bobs, alices, bobs]


@pytest.mark.parametrize("prompt", ["You serve Bob.", "You serve Alice."])
def test_a_newcomer_with_the_same_opening_gets_a_session_of_its_own(send, prompt):
    opening = [system("You serve Alice."), user("hello")]
    send(opening)
    _, alices = send([*opening, assistant("Hello!"), user("On."), *rounds(20)], model="gpt-4o")
    before = Session.objects.values().get()
    sent, bobs = send([system(prompt), user("hello")], model="gpt-4", budget=500)
    assert (sent, bobs.parent) == ([system(prompt), user("hello")], None)
    assert Session.objects.values().get(id=alices.id) == before


def test_conversations_with_the_same_greeting_go_on_in_their_own_sessions(send):
    openings = [[system(f"You serve {name}."), user("hi")] for name in ("Alice", "Bob", "Carol")]
    first = [send(opening)[1] for opening in openings]
    later = [send([*opening, assistant("Hello!"), user("Help.")])[1] for opening in openings]
    assert later == first
    assert Session.objects.count() == 3


def test_worked_examples_in_a_prompt_do_not_make_strangers_relatives(send):
    examples = [user("Translate: one"), *chat(3), assistant("Uno")]
    _, alices = send([*examples, user("Translate: two")], budget=3000)
    edit_part(alices.id, 1, "For Alice only.", OPERATOR)
    sent, bobs = send(request := [*examples, user("Translate: three")])
    assert (sent, bobs.parent, bobs.budget) == (request, None, None)


def test_a_summary_by_hand_does_not_follow_an_opening_to_another_conversation(send):
    start = [user("Go."), *rounds(2)]
    override(send([*start, user("I am Alice.")])[1].id, "Alice owes 40.", OPERATOR)
    assert "Alice" not in str(send([*start, user("I am Bob.")])[0])


def test_after_a_distinctive_reply_any_system_text_is_a_revision(send):
    reply = "Here is a reply that no model would give twice. " * 5
    _, first = send([system("Branch: main"), user("hi")], reply=reply)
    request = [system("Branch: fix"), user("hi"), assistant(reply), user("On.")]
    assert send(request) == (request, first)


def test_reasoning_that_the_client_drops_from_old_replies_is_not_sent_for_it(send):
    start = [user("Go."), *rounds(1)]
    start[1] |= {"reasoning_content": "Hmm.", "name": "planner"}
    _, first = send(start, session="k")
    request = [user("Go."), *rounds(1), assistant("Hello!"), user("On.")]
    assert send(request, session="k") == (request, first)


def test_arguments_go_out_in_the_layout_that_the_client_gives_them(send):
    start = [user("Go."), *rounds(1)]
    _, first = send(start, session="k")
    start[1]["tool_calls"][0]["function"]["arguments"] = '{"path":"src/module_0.py"}'
    assert send(start, session="k") == (start, first)


def thinking(words, signature):
    return {"type": "thinking", "thinking": words, "signature": signature}


def redacted(data):
    return {"type": "redacted_thinking", "data": data}


OK = text("ok")
OTHER_REPLIES = [
    (Dialect.OPENAI, {"reasoning_content": "Alice"}, {"reasoning_details": [{"data": "Bob"}]}),
    (
        Dialect.OPENAI,
        {"reasoning": "Hmm.", "reasoning_details": [{"data": "Alice"}]},
        {"reasoning_details": [{"data": "Bob"}]},
    ),
    (
        Dialect.ANTHROPIC,
        {"content": [thinking("Alice", "a"), OK]},
        {"content": [redacted("B"), redacted("ob"), OK]},
    ),
    (
        Dialect.ANTHROPIC,
        {"content": [thinking("", "Alice"), OK]},
        {"content": [thinking("Bob", "b"), redacted("B"), OK]},
    ),
    (Dialect.ANTHROPIC, {"content": [OK]}, {"content": [thinking("Bob", "b"), OK]}),
]


@pytest.mark.parametrize("key", ["", "shared"])
@pytest.mark.parametrize(("dialect", "alices", "bobs"), OTHER_REPLIES)
def test_a_reply_with_the_recorded_text_goes_out_with_its_own_reasoning(
    send, dialect, alices, bobs, key
):
    send([user("hi")], dialect, assistant("ok") | alices, session=key)
    request = [user("hi"), assistant("ok") | bobs, user("On.")]
    assert send(request, dialect, session=key)[0] == request
    assert send(request, dialect, session=key)[0] == request


def test_a_reply_in_other_blocks_does_not_get_the_recorded_citations(send):
    cited = [text("o", citations=[{"cited_text": "Alice"}]), text("k")]
    send([user("hi")], Dialect.ANTHROPIC, assistant(cited))
    bobs = assistant([text("ok", citations=[{"cited_text": "Bob"}])])
    assert "Alice" not in str(send([user("hi"), bobs, user("On.")], Dialect.ANTHROPIC)[0])


def test_a_long_canned_reply_does_not_join_two_conversations(send):
    reply = "Welcome to the help desk, where every caller is told this. " * 5
    openings = [[system(f"You serve {name}."), user("hi")] for name in ("Alice", "Bob")]
    first = [send(opening, reply=reply)[1] for opening in openings]
    assert [send([*each, assistant(reply), user("Help.")])[1] for each in openings] == first


def test_a_chat_of_short_replies_and_changing_system_text_settles_in_one_session(send):
    history, sessions = [user("hi")], []
    for turn in range(14):
        sessions.append(send([system(f"Fact {turn}."), *history])[1])
        history += [assistant("Hello!"), user("On.")]
    assert len(set(sessions[10:])) == 1


def test_a_client_without_a_key_may_keep_the_reasoning_of_its_last_reply_alone(send):
    reply, history = assistant("Yes.") | {"reasoning_content": "Hmm."}, [user("hi")]
    send(history, reply=reply)
    for _ in range(3):
        send([*history, reply, user("On.")], reply=reply)
        history += [assistant("Yes."), user("On.")]
    assert Session.objects.count() == 1


def test_a_worked_example_is_no_proof_however_many_system_messages_come_before_it(send):
    opening = [user("Translate: one"), assistant("Uno. " * 100), user("Translate: two")]
    _, alices = send([system("You serve Alice."), *opening])
    _, bobs = send([system("You serve Bob."), system("Be brief."), system("Be kind."), *opening])
    assert (bobs != alices, bobs.parent) == (True, None)
