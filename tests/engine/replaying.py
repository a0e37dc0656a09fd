"""Histories put through the collector in memory, with no database."""

import itertools
import json
from dataclasses import dataclass

from ctxgc.engine.heap import Heap
from ctxgc.engine.limits import ModelInfo, limits_for
from ctxgc.engine.policy import BUILT_IN_POLICIES, read_policy
from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.formats.render import render_payload
from ctxgc.lab.replay import ReplayTurn, replay
from tests.build import assistant, result, strings
from tests.providers import check_openai

_numbers = itertools.count()


@dataclass
class Sent:
    turn: ReplayTurn

    @property
    def messages(self):
        return render_payload(self.turn.payload, [], Dialect.OPENAI)["messages"]

    @property
    def text(self):
        return "\n".join(strings(self.messages))

    @property
    def note(self):
        pieces = (piece for entry in self.turn.payload.entries for piece in entry.pieces)
        return "\n".join(piece.text for piece in pieces if piece.share in ("note", "ledger"))


def payloads(
    *history, budget=4_000, policy="tracing", dialect=Dialect.OPENAI, hints=(), **settings
):
    """What is sent for each reply in the history, and after its end. Each is valid, and fits."""
    chosen = read_policy(BUILT_IN_POLICIES[policy][1], settings)
    heap = Heap(chosen, limits_for(ModelInfo(), chosen, budget), declared_read_only=dict(hints))
    messages = [each.message for each in read_messages([*history, assistant("End.")], dialect)]
    sent = [Sent(turn) for turn in replay(heap, messages)]
    for each in sent:
        check_openai({"model": "m", "messages": each.messages})
        assert each.turn.payload.tokens <= budget
    return sent


def last_payload(*history, **options):
    """After a history long enough to have been collected."""
    sent = payloads(*history, **options)
    assert any(each.turn.runs for each in sent)
    return sent[-1]


def step(tool, output, /, **arguments):
    """A call and its result."""
    id = f"s{next(_numbers)}"
    function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return [
        assistant(None, {"id": id, "type": "function", "function": function}),
        result(id, output),
    ]
