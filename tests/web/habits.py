"""Proxied sessions whose clients drop parts of their history."""

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import State
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, user
from tests.proxy.agents import Agent


def new_agent(owner, **headers):
    return Agent(create_token(owner, "bot", "agent")[0], x_ctxgc_session="k", **headers)


def pin(agent, message):
    set_state(agent.session.id, State.PINNED, OPERATOR, part_ids=[agent.part(message).number])


def slide(agent, turns, kept=4):
    """A window: the task, and the last few messages."""
    agent.work(kept // 2)
    for _ in range(turns):
        agent.step(messages=[agent.messages[0], *agent.messages[-kept:]])
    agent.messages[1 : -kept - 2] = []


def mixed(agent):
    """Best of four, a compaction, an edit and a window. Returns a pinned and a replaced part."""
    (_, pinned), *_ = agent.work(14)
    pin(agent, pinned)
    agent.ask(summary := assistant(agent.text(120)), [*agent.messages, user("Summarize.")])
    opening = "This session is being continued from a previous conversation. "
    agent.messages = [user(opening + summary["content"])]
    slide(agent, 3)
    for _ in range(3):
        agent.ask(agent.call()[0])
    agent.step()
    _, asked = agent.step(agent.chat())
    agent.step()
    pin(agent, asked)
    agent.messages[-3:] = [user(agent.text(12))]
    agent.work(2)
    return agent.part(pinned), agent.part(asked)
