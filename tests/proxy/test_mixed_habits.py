"""Random clients that mix their habits, while an operator pins, collects and undoes."""

import json
import os
import random
import re
from contextlib import suppress

import pytest

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.models import Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.sessions.collect import collect
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, assistant, strings, summarize, user
from tests.providers import flat, openai_tokens
from tests.proxy.agents import Agent, mark

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

SEEDS = int(os.environ.get("GUARANTEE_EXAMPLES", "8"))
BUDGET = 3500


def marks(value):
    return set(re.findall(r"M\d+x", " ".join(strings(value))))


class Life:
    def __init__(self, token, dialect, seed):
        self.random = random.Random(seed)
        self.collects = seed % 3 > 0
        headers = self.random.choice([{}, {"x_ctxgc_session": "k"}])
        headers["x_ctxgc_budget"] = BUDGET if self.collects else 100_000
        headers["x_ctxgc_policy"] = self.random.choice(["tracing", "tracing", "threshold"])
        self.agent = Agent(token, dialect=dialect, words=45, **headers)
        self.pins, self.withdrawn = set(), set()

    def exchange(self):
        return self.random.choice([self.agent.call, self.agent.call, self.agent.chat])()

    def ask(self, reply, messages=None):
        agent = self.agent
        agent.ask(reply, messages)
        sent, theirs = marks(agent.sent), marks(agent.body)
        assert Session.objects.count() == 1
        assert sent & self.withdrawn == set()
        assert self.pins <= sent
        if agent.dialect is not Dialect.ANTHROPIC and self.collects:
            assert openai_tokens(agent.sent) <= BUDGET
        if not self.collects:
            assert theirs <= sent
            assert self.pins or flat(agent.sent) == flat(agent.body)
        assert marks(agent.body["messages"][-1]) <= sent

    def turn(self, messages=None):
        exchange = self.exchange()
        self.ask(exchange[0], messages)
        self.agent.messages += exchange

    def fill_in_defaults(self):
        self.turn()
        reply = self.agent.messages[-2] = json.loads(json.dumps(self.agent.messages[-2]))
        for call in reply.get("tool_calls", ()):
            call["function"]["arguments"] = call["function"]["arguments"][:-1] + ', "all": false}'
        for block in reply["content"][1:] if isinstance(reply["content"], list) else ():
            block["input"]["all"] = False

    def remind(self):
        *earlier, last = self.agent.messages
        text = self.agent.text(5)
        if self.agent.dialect is not Dialect.ANTHROPIC:
            self.turn([*earlier, last, user(text)])
        elif isinstance(last["content"], list):
            self.turn([*earlier, user([*last["content"], {"type": "text", "text": text}])])
        else:
            self.turn([*earlier, user(f"{last['content']}\n{text}")])
        self.withdrawn |= marks(text)

    def best_of(self):
        tries = [self.exchange() for _ in range(3)]
        for reply, _ in tries:
            self.ask(reply)
        self.agent.messages += tries.pop(self.random.randrange(3))
        self.withdrawn |= marks([reply for reply, _ in tries])

    def fail(self):
        self.ask(None)

    def slide(self):
        if len(messages := self.agent.messages) > 8:
            del messages[1:3]

    def clear(self):
        for at, message in enumerate(self.agent.messages[:-4]):
            if message["role"] == "tool":
                self.agent.messages[at] = message | {"content": "[cleared]"}
            elif message["role"] == "user" and isinstance(message["content"], list):
                self.agent.messages[at] = user([message["content"][0] | {"content": "[cleared]"}])

    def reorder(self):
        if len(messages := self.agent.messages) > 8:
            messages[-6:-2] = [*messages[-4:-2], *messages[-6:-4]]

    def compact(self):
        agent = self.agent
        if len(agent.messages) > 8:
            self.turn()
            self.ask(summary := assistant(agent.text(90)))
            kept = self.random.choice([[], agent.messages[-4:]])
            agent.messages = [user(f"Summary so far: {summary['content']}"), *kept]
            self.turn()
            self.turn()

    def edit(self):
        self.turn()
        messages = self.agent.messages
        asked = [n for n, m in enumerate(messages) if n > 4 and isinstance(m["content"], str)]
        if asked := [n for n in asked if messages[n]["role"] == "user"]:
            at = self.random.choice(asked)
            self.withdrawn |= marks(messages[at])
            self.pins -= marks(messages[at:])
            messages[at:] = [user(self.agent.text(12))]
            self.turn()

    def pin(self):
        self.turn()
        message = self.random.choice(self.agent.messages[:-2])
        if len(self.pins) < 2 and marks(message) and "Summary" not in str(message):
            part = self.agent.part(message)
            set_state(part.session_id, State.PINNED, OPERATOR, part_ids=[part.number])
            self.pins.add(mark(message))

    def operate(self):
        if self.collects:
            collect(self.agent.session.id, OPERATOR)
            if self.random.random() < 0.4:
                summarize(self.agent.session)
            run = self.agent.session.runs.order_by("-number").filter(event=False).first()
            if run and run.kind != "state" and self.random.random() < 0.5:
                with suppress(Refused):
                    undo(run.session_id, OPERATOR, expected=run.number)


HABITS = "turn fill_in_defaults remind best_of fail slide clear reorder compact edit pin operate"


@pytest.mark.slow
@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_one_session_keeps_its_pins_and_nothing_withdrawn_returns(owner, dialect, seed):
    life = Life(create_token(owner, "bot", "agent")[0], dialect, seed)
    life.agent.work(2)
    for habit in life.random.choices(HABITS.split(), k=30):
        print(habit)
        getattr(life, habit)()
    life.turn()
    session = life.agent.session
    assert check_session(session.id) == []
    exported = marks(export_json(session, dialect))
    assert marks(life.agent.messages[:-1]) <= exported
    assert exported & life.withdrawn == set()
