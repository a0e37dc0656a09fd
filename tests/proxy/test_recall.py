"""The model gets back what was collected, through tools that its client never sees."""

import json
import re
import threading
import time

import anthropic
import openai
import pytest

from ctxgc.engine.values import State
from ctxgc.models import Exchange, Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.proxy import requests
from ctxgc.proxy.recall import MAX_ROUNDS
from ctxgc.purge.requests import purge_parts
from ctxgc.purge.work import run_purge
from ctxgc.sessions.collect import collect
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from tests import items
from tests.build import OPERATOR, assistant, call, filler, result, strings, user
from tests.processes import eventually
from tests.providers import openai_tokens
from tests.scripted import error
from tests.upstream import anthropic_says, openai_says, responses_says

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

BUDGET = 4000
LOST = f"The vault opens with amber. {filler(150, 999)}"
LOST_PART = 3


class Chat:
    """An agent on the openai SDK."""

    def __init__(self, server, token, upstream, stream):
        self.upstream, self.stream, self.count = upstream, stream, 0
        headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": str(BUDGET), "X-Ctxgc-Session": "k"}
        self.connect(server, api_key="made-up", default_headers=headers, max_retries=0)
        self.messages = [user("Go.")]
        for n in range(20):
            self.messages.append(reply := self.opening_reply(n))
            self.answer(reply, filler(200, n) if n else LOST)

    def connect(self, server, **options):
        self.sdk = openai.OpenAI(base_url=f"{server}/proxy/openai/v1", **options)

    def opening_reply(self, n):
        return self.reply("", ("read_file", {"path": f"{n}.txt"}))

    def ids(self, calls):
        for name, arguments in calls:
            self.count += 1
            yield f"call_{self.count}", name, arguments

    def reply(self, text, *calls):
        return assistant(text or None, *(call(id, name, **a) for id, name, a in self.ids(calls)))

    def script(self, *replies):
        self.upstream.script = [openai_says(each) for each in replies]

    def ask(self, **options):
        tool = {"type": "function", "function": {"name": "read_file", "parameters": {}}}
        options |= {"model": "gpt-4o", "messages": self.messages, "tools": [tool]}
        if not self.stream:
            self.response = self.sdk.chat.completions.create(**options)
        else:
            with self.sdk.chat.completions.stream(**options) as stream:
                self.response = stream.get_final_completion()
        said = self.response.choices[0].message
        assert said.role == "assistant"
        calls = (
            call(c.id, c.function.name, **json.loads(c.function.arguments))
            for c in said.tool_calls or ()
        )
        return assistant(said.content, *calls)

    def answer(self, reply, output="Fine."):
        calls = reply.get("tool_calls", ())
        self.messages += [result(each["id"], output) for each in calls] or [user("On.")]

    def turn(self, *replies, **options):
        self.script(*replies)
        self.messages.append(reply := self.ask(**options))
        self.answer(reply)
        assert "ctxgc_" not in self.response.model_dump_json()
        assert not Exchange.objects.exclude(fault="").exists()
        return reply

    @property
    def sent(self):
        return self.upstream.requests[-1]

    def continues(self, earlier):
        start = self.sent["messages"][: len(earlier["messages"])]
        return (start, self.sent["tools"]) == (earlier["messages"], earlier["tools"])


class Claude(Chat):
    """An agent on the anthropic SDK, whose model signs its thinking."""

    def connect(self, server, **options):
        self.sdk = anthropic.Anthropic(base_url=f"{server}/proxy/anthropic", **options)

    def reply(self, text, *calls):
        self.count += 1
        thought = {"type": "thinking", "thinking": "Hmm.", "signature": f"s{self.count}"}
        uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in self.ids(calls)]
        return assistant([thought, {"type": "text", "text": text}, *uses] if text else uses)

    def script(self, *replies):
        self.upstream.script = [anthropic_says(each["content"]) for each in replies]

    def ask(self, **options):
        tool = {"name": "read_file", "input_schema": {"type": "object"}}
        options |= {"model": "m", "max_tokens": 100, "messages": self.messages, "tools": [tool]}
        if not self.stream:
            self.response = self.sdk.messages.create(**options)
        else:
            with self.sdk.messages.stream(**options) as stream:
                self.response = stream.get_final_message()
        return assistant([block.model_dump(exclude_none=True) for block in self.response.content])

    def answer(self, reply, output="Fine."):
        ids = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": id, "content": output} for id in ids]
        self.messages.append(user(results or "On."))


class Responses(Chat):
    """An agent on the Responses API, whose model encrypts its reasoning. A reply is its items."""

    TOOL = {"type": "function", "name": "read_file", "parameters": {}}

    def reply(self, text, *calls):
        self.count += 1
        n = self.count
        made = [
            items.calls(n, name=name, arguments=json.dumps(arguments), call_id=id)
            | {"id": f"fc_{id}_rs_{n}"}
            for id, name, arguments in self.ids(calls)
        ]
        return [items.reasoning(n), *[items.says(n, text)] * bool(text), *made]

    def opening_reply(self, n):
        """The first has no reasoning, so that the lost part has the same id for every agent."""
        reply = super().opening_reply(n)
        return reply if n else [reply[1] | {"id": "fc_0"}]

    def script(self, *replies):
        self.upstream.script = [responses_says(r, f"resp_{r[0]['id']}") for r in replies]

    def request(self):
        flat = [i for each in self.messages for i in (each if isinstance(each, list) else [each])]
        return {"input": flat, "tools": [self.TOOL], "store": False}

    def ask(self, **options):
        options |= {"model": "gpt-4o", **self.request()}
        if not self.stream:
            self.response = self.sdk.responses.create(**options)
            return [item.to_dict() for item in self.response.output]
        events = list(self.sdk.responses.create(**options, stream=True))
        self.response = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert "ctxgc_" not in str(events)
        assert [e.response.id for e in events if hasattr(e, "response")] == [self.response.id] * 3
        done = [(e.output_index, e.item) for e in events if e.type == "response.output_item.done"]
        assert done == list(enumerate(self.response.output))
        for event in (event for event in events if hasattr(event, "item_id")):
            assert self.response.output[event.output_index].id == event.item_id
        return [item.to_dict() for _, item in done]

    def answer(self, reply, output="Fine."):
        calls = [item for item in reply if item["type"] == "function_call"]
        self.messages += [items.output(each, output) for each in calls] or [user("On.")]

    def continues(self, earlier):
        start = history(self.sent)[: len(history(earlier))]
        return (start, self.sent.get("tools")) == (history(earlier), earlier.get("tools"))


class Codex(Responses):
    """It declares its tools in an item."""

    def request(self):
        tools = {"type": "additional_tools", "role": "developer", "tools": [self.TOOL]}
        return {"input": [tools, *super().request()["input"]], "store": False}


class Chained(Responses):
    """It names the last response, and sends only what has come since."""

    def request(self):
        if not hasattr(self, "response"):
            return super().request() | {"store": True}
        last = max(at for at, each in enumerate(self.messages) if isinstance(each, list))
        new = {"input": self.messages[last + 1 :], "previous_response_id": self.response.id}
        return {**new, "tools": [self.TOOL]}


def history(request):
    return request.get("messages") or request["input"]


def tools_of(request):
    return request.get("tools") or request["input"][0]["tools"]


AGENTS = [
    *[(Chat, False), (Chat, True), (Claude, False), (Claude, True)],
    *[(Responses, False), (Responses, True), (Codex, True)],
]
READ, RECALL = ("read_file", {"path": "x"}), ("ctxgc_recall", {"part_ids": [LOST_PART]})


@pytest.fixture
def start(server, token, upstream):
    def start(kind=Chat, stream=False):
        agent = kind(server, token, upstream, stream)
        agent.turn(agent.reply("Ready."))
        assert not has_lost(agent.sent)
        return agent

    yield start
    for session in Session.objects.all():
        assert check_session(session.id) == []


def has_lost(request):
    return any(LOST in text for text in strings(request))


@pytest.mark.parametrize(("kind", "stream"), [*AGENTS, (Chained, False), (Chained, True)])
def test_a_recall_is_answered_unseen_and_stays_in_later_payloads(start, kind, stream):
    agent = start(kind, stream)
    search = ("ctxgc_search", {"keywords": "vault opens"})
    rounds = (
        agent.reply("Searching.", search),
        agent.reply("", RECALL),
        agent.reply("Got it.", READ),
    )
    reply = agent.turn(*rounds)
    last_round = agent.sent
    assert has_lost(last_round)
    assert f"[part {LOST_PART} of message" in str(history(agent.upstream.requests[-2])[-1])
    assert [text in str(reply) for text in ("Searching.", "Got it.", "read_file")] == [True] * 3
    agent.turn(agent.reply("Done."))
    assert agent.continues(last_round)
    assert str(agent.sent).count("Searching.") == 1
    session = Session.objects.get()
    assert (session.runs.filter(kind="recall").count(), session.request_count) == (2, 5)
    assert not session.messages.exclude(dropped="").exists()


def test_a_reply_with_a_recall_ends_only_once_it_is_recorded(start, monkeypatch):
    """The next request would not bring the recall, so it may not be left for later."""
    agent, record = start(stream=True), requests.record
    monkeypatch.setattr("ctxgc.proxy.recording.MAX_LOCK_WAIT_SECONDS", 0)
    monkeypatch.setattr(requests, "record", lambda *given: (time.sleep(0.5), record(*given)))
    agent.turn(agent.reply("", RECALL), agent.reply("Got it."))
    assert Session.objects.get().runs.filter(kind="recall").count() == 1


@pytest.mark.parametrize(("kind", "stream"), AGENTS)
def test_beside_the_clients_calls_a_recall_is_answered_with_them(start, kind, stream):
    agent = start(kind, stream)
    reply = agent.turn(agent.reply("Both.", RECALL, READ))
    assert "read_file" in str(reply)
    if kind is Claude:
        reply["content"][-1]["input"]["all"] = False
    else:
        made = reply["tool_calls"][0]["function"] if kind is Chat else reply[-1]
        made["arguments"] = '{"path": "x", "all": false}'
    agent.turn(agent.reply("Done."))
    assert has_lost(agent.sent)
    assert re.search(r"\ball\b", str(history(agent.sent)[-3:]))
    assert len(agent.upstream.requests) == 3


@pytest.mark.parametrize(("kind", "stream"), [*AGENTS[1:3], AGENTS[-1]])
def test_a_model_that_never_stops_recalling_is_stopped_within_the_budget(start, kind, stream):
    agent = start(kind, stream)
    everything = ("ctxgc_recall", {"part_ids": list(range(1, 30))})
    agent.turn(*(agent.reply("Again.", everything) for _ in range(MAX_ROUNDS + 1)))
    assert ("ctxgc" in str(tools_of(agent.sent)), agent.upstream.script) == (False, [])
    assert kind is not Chat or max(map(openai_tokens, agent.upstream.requests)) <= BUDGET
    agent.turn(agent.reply("Done."))


def test_a_forced_tool_choice_holds_in_every_round_and_usage_is_the_last_rounds(start):
    agent = start()
    agent.turn(agent.reply("", RECALL), agent.reply("", READ), tool_choice="required")
    first, second = agent.upstream.requests[-2:]
    assert first["tool_choice"] == second["tool_choice"] == "required"
    assert agent.response.usage.prompt_tokens == openai_tokens(second)
    assert Exchange.objects.latest("id").input_tokens == openai_tokens(first) + openai_tokens(
        second
    )


@pytest.mark.parametrize("kind", [Chat, Claude, Responses])
def test_a_retry_replaces_the_reply_with_its_recalls(start, kind):
    agent = start(kind)
    agent.script(agent.reply("", RECALL), agent.reply("First."))
    agent.ask()
    agent.turn(agent.reply("Thinking again.", RECALL), agent.reply("Second."))
    agent.turn(agent.reply("Done."))
    assert ("First." in str(agent.sent), str(agent.sent).count("vault opens")) == (False, 1)


def test_a_hang_up_between_rounds_stores_no_half_turn(start, http):
    agent, asked = start(), threading.Event()
    before = Session.objects.get().message_count
    agent.script(agent.reply("", RECALL))
    agent.upstream.script.append(lambda request: asked.set() or agent.upstream.hold(request))
    with pytest.raises(openai.APITimeoutError):
        agent.ask(timeout=3)
    eventually(lambda: asked.is_set() and Exchange.objects.count() == 2)
    assert Session.objects.get().message_count == before + 1
    agent.turn(agent.reply("Done."))
    assert not has_lost(agent.sent)


@pytest.mark.parametrize("kind", [Chat, Claude, Responses])
def test_a_refusal_of_a_later_round_reaches_a_streaming_client(start, kind):
    agent = start(kind, stream=True)
    agent.script(agent.reply("Wait.", RECALL))
    agent.upstream.script.append(error(429, "Slow down"))
    with pytest.raises((openai.APIError, anthropic.APIError), match="Slow down"):
        agent.ask()


@pytest.mark.parametrize("kind", [Chat, Chained])
@pytest.mark.parametrize("how", ["prune", "purge"])
def test_withdrawn_text_leaves_with_its_recalled_copy_and_is_not_recalled(start, kind, how):
    agent = start(kind)
    agent.turn(agent.reply("", RECALL), agent.reply("Got it."))
    id = Session.objects.get().id
    if how == "prune":
        set_state(id, State.PRUNED, OPERATOR, part_ids=[LOST_PART])
    else:
        run_purge(purge_parts(id, OPERATOR, part_ids=[LOST_PART]))
    agent.turn(agent.reply("", RECALL, ("ctxgc_search", {"keywords": "vault"})), agent.reply("Hm."))
    assert "opens with" not in str(agent.upstream.requests[-2:])
    assert Session.objects.count() == 1


def test_what_is_recalled_again_stops_being_collected(start):
    agent = start()
    for _ in range(2):
        agent.turn(agent.reply("", RECALL), agent.reply("Got it."))
    for n in range(12):
        agent.messages.append(reply := agent.reply("", READ))
        agent.answer(reply, filler(300, 100 + n))
    agent.turn(agent.reply("Done."))
    collect(Session.objects.get().id, OPERATOR)
    agent.turn(agent.reply("Done."))
    assert has_lost(agent.sent)


def test_the_tools_come_with_the_first_collection_unless_the_policy_says_no(
    server, token, upstream
):
    agent = Chat(server, token, upstream, stream=False)
    agent.messages, later = agent.messages[:3], agent.messages[3:]
    agent.turn(agent.reply("Ready."))
    assert len(agent.sent["tools"]) == 1
    agent.messages += later
    agent.turn(agent.reply("Ready."))
    names = [tool["function"]["name"] for tool in agent.sent["tools"]]
    assert names == ["read_file", "ctxgc_recall", "ctxgc_search"]
    configure(Session.objects.get().id, Setup(overrides={"recall": False}), OPERATOR)
    agent.turn(agent.reply("Ready."))
    assert "ctxgc_" not in str(agent.sent)
