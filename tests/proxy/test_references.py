"""Clients that leave their history to the provider, and send only what is new."""

import anthropic
import openai
import pytest

from ctxgc.engine.values import State
from ctxgc.models import Exchange, Session
from ctxgc.models.traffic import RESEND_ASKED
from ctxgc.ops.doctor.data import check_session
from ctxgc.proxy.traffic import traffic_of
from ctxgc.purge.requests import purge_parts, purge_string
from ctxgc.purge.work import run_purge
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, filler, strings, user
from tests.items import calls, output, reasoning, says
from tests.upstream import anthropic_says, responses_says

SECRET = "tulip-9f8e7d6c5b4a"


@pytest.fixture
def respond(server, token, upstream):
    """Sends a request, which the provider answers with `reply`. Returns the response's id."""
    sdk = openai.OpenAI(base_url=f"{server}/proxy/openai/v1", api_key="theirs", max_retries=0)

    def respond(input, reply, previous=None, headers=(), **options):
        upstream.script = [responses_says(reply, f"resp_{len(upstream.requests)}")]
        headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "2500", **dict(headers)}
        options |= {"previous_response_id": previous} if previous else {}
        return sdk.responses.create(model="m", input=input, extra_headers=headers, **options).id

    yield respond
    for session in Session.objects.all():
        assert check_session(session.id) == []


def sent(upstream):
    return "\n".join(strings(upstream.requests[-1]))


def faults():
    return list(Exchange.objects.exclude(fault="").values_list("fault", flat=True))


def test_a_chain_of_responses_is_one_collected_session(respond, upstream):
    previous, new = None, "Go."
    for n in range(8):
        previous = respond(new, [reasoning(n), calls(n)], previous, instructions="Be careful.")
        new = [output(calls(n), filler(400, n))]
        if n == 2:
            set_state(Session.objects.get().id, State.PINNED, OPERATOR, message_ids=[6])
    assert (Session.objects.get().message_count, faults()) == (17, [])
    assert not any("previous_response_id" in request for request in upstream.requests)
    assert [filler(400, n) in sent(upstream) for n in (0, 1, 6)] == [False, True, True]
    respond(new, [reasoning(9), says(9, "Done.")], previous)
    assert ("Go." in sent(upstream), "Be careful." in sent(upstream)) == (True, False)


def test_equal_conversations_each_go_on_in_their_own_session(respond, upstream):
    hello = [says(0, "Hello!") | {"id": "msg_0"}]
    alices = respond("hi", hello, headers={"X-Ctxgc-Session": "a"})
    edit_part(Session.objects.get().id, 1, "For Alice only.", OPERATOR)
    bobs = respond("hi", hello)
    respond("On.", hello, bobs)
    assert "Alice" not in sent(upstream)
    respond("On.", hello, alices)
    assert "Alice" in sent(upstream)
    assert sorted(Session.objects.values_list("key", "message_count")) == [("", 4), ("a", 4)]


def test_each_branch_from_one_response_has_only_its_own_messages(respond, upstream):
    def ask(n, text, previous):
        return respond(text, [reasoning(n), says(n, f"Reply {n}.")], previous)

    tips = dict.fromkeys(("Left", "Right"), ask(0, "Start.", None))
    for n, side in enumerate([*tips] * 3, 1):
        tips[side] = ask(n, f"{side} {n}.", tips[side])
        asked = [i["content"] for i in upstream.requests[-1]["input"] if i.get("role") == "user"]
        assert asked == ["Start.", *(f"{side} {k}." for k in range(2 - n % 2, n + 1, 2))]
    assert faults() == []


def test_a_response_of_another_token_is_left_to_the_provider(respond, upstream, new_token):
    theirs = respond("Mine.", [reasoning(0), says(0, "Yes.")])
    respond("On.", [], theirs, {"X-Ctxgc-Token": new_token()})
    assert upstream.requests[-1] == {"model": "m", "input": "On.", "previous_response_id": theirs}
    assert 'only the provider has the history that "previous_response_id" names' in faults()[0]


def test_observe_mode_follows_the_chain_and_leaves_it_alone(respond, upstream):
    observe = {"X-Ctxgc-Mode": "observe"}
    first = respond("Go.", [reasoning(0), says(0, "Yes.")], headers=observe)
    respond("On.", [reasoning(1), says(1, "Done.")], first, observe)
    assert upstream.requests[-1] == {"model": "m", "input": "On.", "previous_response_id": first}
    assert (Session.objects.get().message_count, faults()) == (4, [])


def reference(item):
    return {"type": "item_reference", "id": item["id"]}


def test_items_that_are_referred_to_by_id_are_filled_in_and_collected(respond, upstream):
    items = [user("Go.")]
    for n in range(8):
        reply = [reasoning(n), says(n, f"Step {n}."), calls(n)]
        respond(items, reply)
        items += [*map(reference, reply[:2]), calls(n), output(calls(n), filler(400, n))]
    assert (Session.objects.get().message_count, faults()) == (16, [])
    assert upstream.requests[-1]["input"][-4:-1] == [reasoning(6), says(6, "Step 6."), calls(6)]
    assert filler(400, 0) not in sent(upstream)


@pytest.mark.parametrize("what", ["string", "parts", "string in the task too"])
@pytest.mark.parametrize("chained", [True, False])
def test_what_was_purged_is_neither_sent_nor_referred_to(respond, upstream, what, chained):
    call = calls(0, name="login", arguments=f'{{"word": "{SECRET}"}}')
    reply = [reasoning(0, f"Try {SECRET}."), says(0, f"It is {SECRET}."), call]
    items = [user(f"Use {SECRET}." if "task" in what else "Go.")]
    previous = respond(items, reply)
    items += [*map(reference, reply[:2]), call]
    id, new = Session.objects.get().id, [output(call, "Fine.")]
    if "string" in what:
        run_purge(purge_string(SECRET, id, OPERATOR))
    else:
        run_purge(purge_parts(id, OPERATOR, message_ids=[2]))
    for n in (1, 2):
        reply = [reasoning(n), says(n, "Done.")]
        previous = respond(new, reply, previous) if chained else respond([*items, *new], reply)
        assert [text in sent(upstream) for text in (SECRET, "rs_0", "Fine.")] == [
            False,
            False,
            True,
        ]
        items, new = [*items, *new, *map(reference, reply)], [user("On.")]
    assert SECRET not in str(list(Session.objects.get().messages.values()))
    assert (Session.objects.get().messages.filter(dropped="").count(), faults()) == (6, [])


@pytest.fixture
def claude(server, token):
    headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "2500"}
    url = f"{server}/proxy/anthropic"
    return anthropic.Anthropic(base_url=url, api_key="k", default_headers=headers, max_retries=0)


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_is_asked_for_its_history_and_collected(claude, upstream, console, stream):
    @anthropic.beta_tool
    def read(n: int) -> str:
        """Reads a file."""
        return filler(400, n)

    uses = (
        {"type": "tool_use", "id": f"u{n}", "name": "read", "input": {"n": n}} for n in range(8)
    )
    replies = [*uses, {"type": "text", "text": "Done."}]
    upstream.script = [anthropic_says([block], f"msg_{n}") for n, block in enumerate(replies)]
    runner = claude.beta.messages.tool_runner(
        model="m", max_tokens=100, tools=[read], messages=[user("Go.")], stream=stream
    )
    assert runner.until_done().content[0].text == "Done."
    assert not any("thread" in request for request in upstream.requests)
    assert filler(400, 0) not in sent(upstream)
    session = Session.objects.get()
    assert (session.message_count, set(faults())) == (18, {RESEND_ASKED})
    assert traffic_of(session).faulty is None
    assert "asked for its whole history" in console.get(f"/sessions/{session.id}/requests/").text


@pytest.mark.parametrize("mode", ["collect", "observe"])
def test_a_thread_that_would_not_give_up_threading_works_too(claude, upstream, mode):
    thread = claude.beta.messages.thread(
        model="m", max_tokens=100, extra_headers={"X-Ctxgc-Mode": mode}
    )
    for n in range(4):
        reply = [{"type": "text", "text": f"Reply {n}."}]
        upstream.script = [anthropic_says(reply, f"msg_{n}")]
        thread.send(user(f"Question {n}."))
    last, session = upstream.requests[-1], Session.objects.get()
    assert (len(last["messages"]), "thread" in last) == ((7, False), (1, True))[mode == "observe"]
    assert session.exchanges.exclude(fault="").count() == 3
