import random
from contextlib import suppress

import pytest
from django.db import connection

from ctxgc.engine.layout.difference import PartRange, ShortenedPart, difference
from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.sessions import earlier_payloads
from ctxgc.sessions.collect import collect
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries import editing
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    chat,
    filler,
    rounds,
    summarize,
    system,
    user,
)

TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": {}}}]
SETUPS = [
    Setup(budget=1_400),
    Setup(budget=4_000),
    Setup(tools=TOOLS),
    Setup(tools=[]),
    Setup(model="claude-sonnet-4-5"),
    Setup(model="gpt-4o"),
    Setup(policy="expiry"),
    Setup(policy="tracing"),
    Setup(overrides={"inband_metadata": True, "keep_last_n_messages": 2}),
    Setup(overrides={"consolidated_index": True, "max_depth_text": 50}),
]


def interventions(session, chance):
    def part():
        return chance.randint(1, session.part_count)

    text = f'{{"path": "src/edited_{chance.randrange(99)}.py"}}'
    return [
        lambda: set_state(session.id, chance.choice(list(State)), OPERATOR, part_ids=[part()]),
        lambda: edit_part(session.id, part(), text, OPERATOR),
        lambda: undo(session.id, OPERATOR),
        lambda: collect(session.id, OPERATOR),
        lambda: summarize(session),
        lambda: editing.override(session.id, filler(30, part()), OPERATOR),
        lambda: editing.reset(session.id, OPERATOR),
        lambda: configure(session.id, chance.choice(SETUPS), OPERATOR),
        lambda: configure(session.id, chance.choice(SETUPS), OPERATOR),
    ]


def captured(context):
    bodies = [context.render(dialect) for dialect in Dialect]
    return bodies, context.payload.tokens, context.heap.limits.budget


@pytest.mark.parametrize("seed", range(3) if connection.vendor == "sqlite" else [3])
@pytest.mark.slow
def test_every_earlier_payload_is_rebuilt_as_it_was_sent(new_session, seed):
    chance = random.Random(seed)
    session = new_session(
        system("Be brief."), user("Fix it."), budget=2_000, keep_last_n_messages=2
    )
    sent = {}
    for n in range(22):
        for intervene in chance.sample(interventions(session, chance), chance.randint(0, 2)):
            with suppress(Refused):
                intervene()
        sent[session.message_count + 1] = captured(next_payload(session.id, sending=True))
        unanswered = [assistant("Looking.", call(f"u{n}", path="a.py"))]
        turn = [rounds(1, 300, n), rounds(1, 1_500, n), chat(1, 120, n), unanswered]
        for message in chance.choice(turn):
            add(session, message)
    assert session.run_count > 10
    for message, payload in sent.items():
        context = earlier_payload(session.id, message)
        assert captured(context) == payload, f"before message {message}"
        steps = difference(context.heap, context.payload)
        covered = [
            id
            for step in steps
            if isinstance(step, PartRange | ShortenedPart)
            for id in (
                range(step.first, step.last + 1) if isinstance(step, PartRange) else [step.part.id]
            )
        ]
        assert covered == list(range(1, context.heap.cursor.part + 1))


def test_a_first_message_by_the_assistant_had_only_the_placeholder(new_session):
    session = new_session(assistant("Hello."))
    (only,) = earlier_payload(session.id, 1).render()["messages"]
    assert only["content"] == "[The conversation begins.]"


def test_a_turn_deep_in_a_large_import_is_not_loaded(new_session, monkeypatch):
    monkeypatch.setattr(earlier_payloads, "MAX_TOKENS", 1_000)
    session = new_session(user("Fix it."), *rounds(30), budget=1_000)
    assert earlier_payload(session.id, 4).payload.entries
    with pytest.raises(earlier_payloads.TooLargeToRebuild):
        earlier_payload(session.id, 60)
