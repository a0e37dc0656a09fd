"""Random clients whose system messages come, go, move and change, before a strict provider."""

import os
import random

import pytest
from starlette.datastructures import Headers

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect, State
from ctxgc.models import Session
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, call, filler, result, strings, system, user
from tests.items import as_messages
from tests.providers import flat, openai_tokens
from tests.proxy.agents import prepare, record

SEEDS = int(os.environ.get("GUARANTEE_EXAMPLES", "4"))
BUDGET = 1500


class Agent:
    def __init__(self, seed, dialect):
        self.random, self.anthropic = random.Random(seed), dialect is Dialect.ANTHROPIC
        self.talk, self.count = [user("Go.")], 0
        self.notes = []  # each a system message, and how many others come before it

    def text(self, words=0):
        self.count += 1
        return f"Text {self.count}. {filler(words, self.count)}".strip()

    def change_notes(self):
        pick, notes = self.random.choice, self.notes
        places = [n for n, m in enumerate(self.talk) if n and m["role"] == "assistant"]
        place = pick([0, len(self.talk), len(self.talk), pick([0, *places])])
        match pick(["add", "add", "drop", "move", "change", "", "", ""]) if notes else "add":
            case "add":
                notes.append([system(pick([self.text(), "Be kind."])), place])
            case "drop":
                notes.remove(pick(notes))
            case "move":
                pick(notes)[1] = place
            case "change":
                pick(notes)[0] = system(self.text())

    def messages(self):
        return [
            message
            for n in range(len(self.talk) + 1)
            for message in (*(m for m, place in self.notes if place == n), *self.talk[n : n + 1])
        ]

    def request(self):
        messages = self.messages()
        if not self.anthropic:
            return {"model": "gpt-4o", "messages": messages}
        start = messages.index(self.talk[0])
        leading = [{"type": "text", "text": message["content"]} for message in messages[:start]]
        body = {"model": "m", "messages": messages[start:], "thinking": {"type": "adaptive"}}
        return body | ({"system": leading} if leading else {})

    def turn(self):
        """A reply, and what the agent says to it."""
        # With no key and other system text, only a distinctive reply tells that it is no stranger.
        words = 60 if len(self.talk) == 1 else 20
        said, answer, id = self.text(words), self.text(250), f"c{self.count}"
        if not self.anthropic:
            calls = self.random.random() < 0.6
            return (
                [assistant(said, call(id)), result(id, answer)]
                if calls
                else [assistant(said), user(answer)]
            )
        content = [
            {"type": "thinking", "thinking": "Hmm.", "signature": id},
            {"type": "text", "text": said},
        ]
        if self.random.random() < 0.6:
            content.append({"type": "tool_use", "id": id, "name": "ls", "input": {}})
            answer = [{"type": "tool_result", "tool_use_id": id, "content": answer}]
        return [assistant(content), user(answer)]


def prefixes(body):
    """What stands before each signature and, under None, before the reply."""
    found, before = {}, []
    for role, block in flat(body):
        if block["type"] == "thinking":
            found[block["signature"]] = before[:]
        else:
            before.append((role, block))
    return found | {None: before}


def system_text(body):
    messages = [system(body.get("system", [])), *body["messages"]]
    return [
        b["text"] for role, b in flat({"messages": [m for m in messages if m["role"] == "system"]})
    ]


@pytest.mark.slow
@pytest.mark.sqlite
@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_request_is_valid_and_has_its_system_text_and_pins(owner, dialect, seed):
    token, agent = create_token(owner, "bot", "agent")[0], Agent(seed, dialect)
    key, policy = agent.random.choice(["", "key"]), agent.random.choice(["tracing", "expiry"])
    headers = Headers(
        {
            "x-ctxgc-budget": str(BUDGET + 1500 * (policy == "expiry")),
            "x-ctxgc-session": key,
            "x-ctxgc-policy": policy,
        }
    )
    pinned, signed = [], {}

    def ask(reply):
        body = agent.request()
        forward, sent = prepare(token, dialect, headers, body)
        record(forward, reply)
        assert not forward.exchange.fault
        if policy == "tracing":  # older copies of a reminder may have been collected
            assert set(system_text(sent)) == set(system_text(body))
            unique = len(set(system_text(body))) == len(system_text(body))
            assert not unique or system_text(sent) == system_text(body)
        assert all(any(text in each for each in strings(sent)) for text in pinned)
        if not agent.anthropic:
            assert openai_tokens(sent) <= int(headers["x-ctxgc-budget"])
            return forward.exchange.session
        theirs, ours = prefixes(body), prefixes(sent)
        for id in ours.keys() - {None}:
            if theirs[id] == signed[id][0] and "block_binding" not in sent["thinking"]:
                assert ours[id] == signed[id][1], "a signature that we have made stale"
        if reply:
            signed[reply["content"][0]["signature"]] = theirs[None], ours[None]
        return forward.exchange.session

    for _ in range(14):
        agent.change_notes()
        reply, answer = agent.turn()
        if (chance := agent.random.random()) < 0.25:  # a request that fails, or is regenerated
            ask(agent.turn()[0] if chance < 0.1 else None)
            agent.change_notes()
        session = ask(reply)
        agent.talk += [reply, answer]
        if len(pinned) < 3 and agent.random.random() < 0.3:
            part = session.parts.filter(kind="text", message__role="assistant").latest("number")
            set_state(session.id, State.PINNED, OPERATOR, part_ids=[part.number])
            pinned.append(part.text)
    session.refresh_from_db()
    body = export_json(session, dialect)
    exported = body.get("messages") or as_messages(body["input"])
    assert [message for message in exported if message["role"] != "system"] == agent.talk[:-1]
    assert Session.objects.count() == 1
