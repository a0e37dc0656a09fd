"""Rules of single providers. `Agent` checks every request against those in `tests/providers.py`."""

import json
import re

import pytest

from ctxgc.accounts.tokens import authenticate
from ctxgc.engine.layout.build import NOTE_FILLER
from ctxgc.engine.values import Dialect, State
from ctxgc.formats.dialects import openai
from ctxgc.models import Exchange
from ctxgc.ops.doctor.data import check_session
from ctxgc.proxy.recall import MAX_ROUNDS
from ctxgc.purge.text.requests import has_signed_thinking
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, assistant, body, call, filler, result, user
from tests.providers import blocks, check_openai, flat, signature_after
from tests.proxy.agents import Agent, mark
from tests.upstream import openai_says

pytestmark = pytest.mark.sqlite  # they are about the wire, which no database changes

ANTHROPIC = Dialect.ANTHROPIC


@pytest.fixture
def new_agent(new_token):
    def make(model, dialect=Dialect.OPENAI, budget=2500, policy="tracing", **fields):
        headers = {"x_ctxgc_session": "s", "x_ctxgc_budget": budget, "x_ctxgc_policy": policy}
        agent = Agent(authenticate(new_token()), dialect=dialect, **headers)
        agent.fields = {"model": model, **fields}
        agents.append(agent)
        return agent

    agents = []
    yield make
    for agent in agents:
        assert [found for found in check_session(agent.session.id) if found.level == "fault"] == []


def goes_as_it_came(agent):
    return agent.sent["messages"] == agent.body["messages"]


def blocks_sent(agent):
    return [block for role, block in flat(agent.sent) if role != "system"]


def parallel_calls(agent):
    reply, first = agent.call()
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": f"s{agent.marks}"}}
    reply["tool_calls"].append(call(f"second_{agent.marks}", path="b.py"))
    return reply, first, result(reply["tool_calls"][1]["id"], agent.text(5))


@pytest.mark.parametrize("policy", ["tracing", "expiry"])
def test_geminis_signed_call_stays_while_a_parallel_call_does(new_agent, policy):
    agent = new_agent("gemini-3-pro", policy=policy)
    oldest = agent.step(parallel_calls(agent))
    for _ in range(25):
        agent.step(parallel_calls(agent))
    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(oldest[2]).number])
    agent.step(parallel_calls(agent))
    assert {call["id"] for call in oldest[0]["tool_calls"]} <= set(agent.sent_text.split())


def test_a_pinned_call_keeps_the_signed_one_when_the_client_trims_them(new_agent):
    agent = new_agent("gemini-3-pro")
    oldest, *_ = [agent.step(parallel_calls(agent)) for _ in range(3)]
    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(oldest[2]).number])
    del agent.messages[1:4]
    for _ in range(8):
        agent.step(parallel_calls(agent))
        assert mark(oldest[2]) in agent.sent_text


def test_a_pruned_signed_call_leaves_a_stub_with_the_signature(new_agent):
    agent = new_agent("gemini-3-pro")
    first, _ = (agent.step(parallel_calls(agent)) for _ in range(2))
    set_state(agent.session.id, State.PRUNED, OPERATOR, part_ids=[agent.part(first[1]).number])
    agent.step(parallel_calls(agent))
    assert agent.part(first[1]).fate == "masked"
    assert (
        json.loads(first[0]["tool_calls"][0]["function"]["arguments"])["path"]
        not in agent.sent_text
    )


@pytest.mark.parametrize("dialect", [Dialect.OPENAI, ANTHROPIC])
def test_every_assistant_message_for_deepseek_has_reasoning(new_agent, dialect):
    agent = new_agent("deepseek-v4-pro", dialect)
    for n in range(16):
        reply, answer = agent.call("send") if n % 3 else agent.chat()
        if dialect is ANTHROPIC:
            reply["content"] = [{"type": "thinking", "thinking": agent.text(80)}, *blocks(reply)]
        else:
            reply["reasoning_content"] = agent.text(80)
        agent.step((reply, answer))
    assert NOTE_FILLER in agent.sent_text


@pytest.mark.parametrize(("model", "kept"), [("deepseek-v4-pro", True), ("claude-opus-5", False)])
def test_unsigned_thinking_goes_back_except_to_claude(new_agent, model, kept):
    agent = new_agent(model, ANTHROPIC)
    reply, answer = agent.call()
    reply["content"].insert(0, {"type": "thinking", "thinking": "Hmm.", "signature": ""})
    agent.step((reply, answer))
    agent.step()
    assert goes_as_it_came(agent) == kept


@pytest.mark.parametrize(
    ("key", "block"),
    [
        ("reasoning_details", {"type": "reasoning.text", "format": "anthropic-claude-v1"}),
        ("thinking_blocks", {"type": "thinking", "thinking": "Hmm."}),
    ],
)
def test_claudes_thinking_goes_through_a_gateway_only_after_its_own_prefix(new_agent, key, block):
    agent, signed = new_agent("anthropic/claude-opus-5"), []
    for _ in range(14):
        forward, (reply, answer) = agent.prepare(), agent.call()
        signed.append("after-" in agent.sent_text)
        reply[key] = [block | {"signature": signature_after(agent.sent)}]
        agent.answer(forward, reply)
        agent.messages += [reply, answer]
    assert any(signed[signed.index(False, 1) :])  # thinking goes on after a run


def test_a_purge_takes_the_signed_thinking_out_of_a_request_for_a_gateway():
    reply = assistant("Yes.") | {"thinking_blocks": [{"type": "thinking", "signature": "s"}]}
    request = {"messages": [user("Is it?"), reply, user("Sure?")]}
    assert has_signed_thinking(request)
    openai.unbind_reasoning(request, [])
    assert request["messages"][1] == assistant("Yes.")


def test_mistrals_thinking_is_joined_from_its_stream_and_goes_back(new_agent):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    reader, said = openai.reply_reader(), {"type": "text", "text": "It is"}
    for content in ("", [thinking("Let me")], [thinking(" see."), said], " four.", None):
        choice = {
            "delta": {"content": content},
            "finish_reason": None if content is not None else "stop",
        }
        reader.feed(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
    reply = reader.reply().message
    assert reply == assistant([thinking("Let me see."), said | {"text": "It is four."}])

    agent = new_agent("mistral-medium")
    agent.step((reply, user("Sure?")))
    agent.step()
    assert goes_as_it_came(agent)
    assert agent.session.parts.get(kind="thought").text == "Let me see."


@pytest.mark.parametrize(("pinned", "key"), [(False, True), (True, True), (True, False)])
def test_a_signed_compaction_block_is_always_first(new_agent, pinned, key):
    agent = new_agent("claude-opus-5", ANTHROPIC)
    if not key:
        del agent.headers["x-ctxgc-session"]
    old = agent.work(4)[0][1]
    if pinned:
        set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(old).number])
    block = {"type": "compaction", "content": filler(100), "signature": "abc"}
    if not key:  # then it is known by the reply that brought the block
        agent.ask(assistant([block]))
    agent.messages = [assistant([block]), user("Go on.")]
    agent.step()
    assert goes_as_it_came(agent) != pinned
    for _ in range(12):
        agent.step(agent.call("send"))
        assert blocks_sent(agent)[0] == block
    assert (mark(old["content"][0]["content"]) in agent.sent_text) == pinned


def test_a_later_compaction_block_moves_before_what_it_would_hide(new_agent):
    agent = new_agent("claude-opus-5", ANTHROPIC, budget=20_000)
    old = agent.step()[1]["content"][0]["content"]

    def compact():
        reply, answer = agent.call()
        reply["content"].insert(0, {"type": "compaction", "content": agent.text()})
        agent.step((reply, answer))
        agent.step()
        return reply["content"][0]

    first = compact()
    assert goes_as_it_came(agent)
    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(old).number])
    assert body(agent.session, ANTHROPIC)["messages"][0] == assistant([first])
    undo(agent.session.id, OPERATOR)
    assert body(agent.session, ANTHROPIC)["messages"][0] == agent.messages[0]

    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(old).number])
    second = compact()
    assert (
        [b for b in blocks_sent(agent) if b["type"] == "compaction"]
        == blocks_sent(agent)[:1]
        == [second]
    )
    assert {mark(old), mark(agent.messages[0])} <= set(agent.sent_text.split())


def test_what_the_provider_has_compacted_does_not_all_come_back_with_a_pin(new_agent):
    agent = new_agent("claude-opus-5", ANTHROPIC, budget=20_000)
    old = agent.work(12)[0][1]["content"][0]["content"]
    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(old).number])
    reply, answer = agent.call()
    reply["content"].insert(0, block := {"type": "compaction", "content": agent.text()})
    agent.step((reply, answer))
    compacted_at = len(agent.sent_text)
    agent.step()
    assert (blocks_sent(agent)[0], old in agent.sent_text) == (block, True)
    assert len(agent.sent_text) < 0.7 * compacted_at


@pytest.mark.parametrize(("hosted", "policy"), [(False, "expiry"), (True, "tracing")])
def test_a_deferred_tool_counts_once_it_is_loaded_and_its_reference_stays(
    new_agent, hosted, policy
):
    tools = [
        {"name": f"tool_{n}", "description": filler(300), "input_schema": {}, "defer_loading": True}
        for n in range(20)
    ]
    agent = new_agent("claude-opus-4-5", ANTHROPIC, budget=3500, policy=policy, tools=tools[:3])
    references = [{"type": "tool_reference", "tool_name": "tool_3"}]
    reply, answer = agent.call("ToolSearch")
    if hosted:
        found = {"type": "tool_search_tool_search_result", "tool_references": references}
        reply["content"][:0] = [
            {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_regex", "input": {}},
            {"type": "tool_search_tool_result", "tool_use_id": "s", "content": found},
        ]
    else:
        answer["content"][0]["content"] = references
    if hosted:
        agent.fields["tools"] = tools
    agent.step((reply, answer))
    agent.fields["tools"] = tools  # a client that searches may declare a tool only once it is found
    for _ in range(16):
        agent.step(agent.call("tool_3"))
    assert (agent.session.tool_tokens, goes_as_it_came(agent)) == (0, False)
    assert agent.session.parts.filter(body_tokens__gt=300, fate="live").count() == 1


@pytest.mark.parametrize("steps", [1, 14])
def test_a_running_call_stays_for_its_final_result(new_agent, steps):
    agent = new_agent("claude-opus-5", ANTHROPIC, budget=3000)
    reply, answer = agent.call("deploy")
    answer["content"][0] |= {"status": "running", "content": "Started."}
    agent.step((reply, answer))
    agent.work(steps)
    final = answer["content"][0] | {"status": "failed", "content": "No space left."}
    agent.messages[-1]["content"].insert(0, final)
    agent.prepare()
    assert final in blocks_sent(agent)
    assert goes_as_it_came(agent) == (steps == 1)

    check_openai(converted := body(agent.session))
    assert "which failed:]\\nNo space left." in json.dumps(converted)
    agent.work(12)
    assert final not in blocks_sent(agent)


def gemini_signs(reply, request):
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": mark(reply)}}


def gateway_encrypts(reply, request):
    data = {"type": "reasoning.encrypted", "data": mark(reply), "format": "google-gemini-v1"}
    reply["reasoning_details"] = [data | {"index": 0}]


def deepseek_reasons(reply, request):
    reply["reasoning_content"] = f"About {mark(reply)}."


def claude_signs(reply, request):
    thought = {"type": "reasoning.text", "text": "Hmm.", "format": "anthropic-claude-v1"}
    reply["reasoning_details"] = [thought | {"signature": signature_after(request), "index": 0}]


def mistral_thinks(reply, request):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": f"On {mark(reply)}."}]}
    reply["content"] = [thinking, *blocks(reply)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "reasons"),
    [
        ("gemini-3-pro", gemini_signs),
        ("google/gemini-3-pro", gateway_encrypts),
        ("deepseek-v4-pro", deepseek_reasons),
        ("anthropic/claude-opus-5", claude_signs),
        ("mistral-medium", mistral_thinks),
    ],
)
def test_the_rounds_of_a_recall_keep_to_the_rules(ask, upstream, model, reasons, stream):
    agent = Agent(None)
    for _ in range(12):
        reply, answer = agent.call()
        if reasons is not claude_signs:
            reasons(reply, None)
        agent.messages += [reply, answer]

    def says(*names):
        def answer(request):
            arguments = {"part_ids": [4]}
            calls = (call(f"call_{agent.marks}_{name}", name, **arguments) for name in names)
            reasons(reply := assistant(agent.text(5), *list(calls)), request)
            return openai_says(reply)(request)

        return answer

    def turn(*rounds):
        upstream.script = list(rounds)
        options = {"model": model, "tools": agent.tools, "stream": stream}
        response = ask(*agent.messages, Session="s", Budget=4000, **options)
        assert (response.status_code, upstream.script) == (200, []), response.text
        assert "ctxgc_" not in response.text
        reader = openai.reply_reader()
        reader.feed(response.content * stream)
        reply = (reader.reply() if stream else reader.read_response(response.json())).message
        agent.messages += [reply, result(reply["tool_calls"][0]["id"], "Fine.")]

    turn(says("ctxgc_recall"), says("read_file"))
    last_round = upstream.requests[-1]["messages"]
    turn(says("ctxgc_recall", "read_file"))
    *start, reply, _ = upstream.requests[-1]["messages"]
    assert start == last_round
    assert {"reasoning_content", "reasoning_details", "thinking", "extra_content"} & set(
        re.findall(r"\w+", str(reply))
    )
    turn(*[says("ctxgc_recall")] * MAX_ROUNDS, says("read_file"))
    turn(says("read_file"))
    assert not Exchange.objects.exclude(fault="").exists()


def test_a_hidden_call_is_told_from_the_clients_where_all_have_the_same_index():
    joiner, shown = openai.round_joiner(["ctxgc_recall"]), []
    for n, name in enumerate(["ctxgc_recall", "read_file", "ctxgc_recall"]):
        choice = {"delta": {"tool_calls": [call(f"c{n}", name) | {"index": 0}]}}
        event = joiner.feed(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        shown += json.loads(event[6:])["choices"][0]["delta"].get("tool_calls", [])
    assert shown == [call("c1", "read_file") | {"index": 0}]
