"""Running a recorded conversation through a policy, turn by turn, in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import extend
from ctxgc.engine.layout import lay_out, measure
from ctxgc.engine.payload import Payload
from ctxgc.engine.plan import Plan, due, make_plan
from ctxgc.engine.reclaim import reach, sizes_of
from ctxgc.engine.values import Message, Role


@dataclass(frozen=True, slots=True)
class Turn:
    """The payload that was sent to get one assistant message, and the run that came before it."""

    payload: Payload
    run: Plan | None


def replay(heap: Heap, history: Iterable[Message]) -> Iterator[Turn]:
    """Appends all that precedes each assistant message at once, as a client's request would."""
    unsent: list[Message] = []
    for message in history:
        if message.role is Role.ASSISTANT:
            heap, run = extend(heap, unsent), None
            unsent = []
            if due(heap, measure(heap)) and not (plan := make_plan(heap := _in_reach(heap))).empty:
                heap, run = plan.heap, plan
            yield Turn(lay_out(heap, sending=True), run)
        unsent.append(message)


def _in_reach(heap: Heap) -> Heap:
    """The heap as storage would load it for a run."""
    start = reach(heap, sizes_of(heap))
    shown = {part.group for part in heap.parts.values() if part.present}
    return replace(
        heap,
        messages=tuple(
            m
            for m in heap.messages
            if m.id >= start or m.task or any(p.group in shown for p in m.parts)
        ),
    )
