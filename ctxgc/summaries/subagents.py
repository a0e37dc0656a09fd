"""Starting a sub-agent from its parent's summarized history."""

from collections.abc import Mapping

from ctxgc.engine.keep.note import shown_lines
from ctxgc.engine.summaries import SummaryMode
from ctxgc.engine.values import Coverage, Dialect, Reason, State
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Run, Session, Span
from ctxgc.models.history import SYSTEM_ROLES
from ctxgc.models.token import Owner
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import store
from ctxgc.sessions.coverage import cover
from ctxgc.sessions.heap import empty_heap, limits_of
from ctxgc.sessions.long_writes import atomic_write
from ctxgc.sessions.lookups import batches, find_parts, get_session
from ctxgc.sessions.part_rows import PRESENT_FATES
from ctxgc.sessions.resending.forks import carry_over
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import Setup, create_child
from ctxgc.sessions.writing import run_plan, writing

FROM_PARENT = "Carried over from the parent session"
# Of what has left the parent's payload and is in no summary, a sub-agent gets only the part within
# this many budgets of the end. Without summaries, that could otherwise be the whole history.
LOOK_BACK_BUDGETS = 2


@atomic_write
def create_subagent(parent_id: str, owner: Owner, actor: Actor, setup: Setup) -> Session:
    """A child that starts with the parent's task, pins, summary and the messages after it."""
    parent = get_session(parent_id, lock=True)
    noted = _summarized_and_noted(parent) if parent.summary else []
    numbers = _messages_to_inherit(parent, noted)
    inherited = [parent.original_message_id(number) for number in numbers]
    child = create_child(parent.id, owner, actor, setup, inherited=inherited)
    if not numbers:
        return child
    with writing(child.id) as child:
        heap = store(child, _originals(parent, numbers))
        _end_task(child, sum(number <= parent.task_end for number in numbers))
        same = {number: id for id, number in enumerate(numbers, 1)}
        matching = carry_over(child, parent, same, actor, FROM_PARENT)
        if noted:
            _cover_as_in_parent(child, parent, matching)
        # Signed reasoning holds only after the parent's own payload.
        start = 0 if any(message.signed for message in heap.messages) else None
        cause = Cause(Run.Kind.SETTINGS, actor, FROM_PARENT)
        run_plan(
            child,
            cause,
            summary_mode=SummaryMode.REPLACE if noted else SummaryMode.SHOW,
            changed_from=start,
        )
    return child


def _summarized_and_noted(parent: Session) -> list[int]:
    """The covered parts that the parent's note speaks of, and so its summary does not."""
    heap = empty_heap(parent, for_run=True)
    lines = shown_lines(heap.notes.note)
    ids = {id for line in lines for id in (*line.sources, line.parts[-1])}
    covered = parent.parts.filter(coverage=Coverage.SUMMARY, state=State.AUTO)
    numbers = covered.values_list("number", flat=True)
    return [n for batch in batches(ids) for n in numbers.filter(number__in=batch)]


def _cover_as_in_parent(child: Session, parent: Session, matching: Mapping[int, int]) -> None:
    """The summary then replaces those parts, and the child's own note speaks of them."""
    covered = parent.parts.filter(coverage=Coverage.SUMMARY).values_list("number", flat=True)
    for batch in batches(matching):
        ours = child.parts.filter(
            number__in=[matching[n] for n in covered.filter(number__in=batch)]
        )
        Span.objects.bulk_create(
            Span(
                summary=child.summary,
                part=p,
                revision=p.revision,
                start=0,
                end=len(p.text),
                last=True,
            )
            for p in ours.filter(state=State.AUTO)
        )
    cover(Span.objects.filter(summary__session=child), Coverage.SUMMARY)


def _messages_to_inherit(parent: Session, noted: list[int]) -> list[int]:
    """Not the parent's system text, nor a turn that still waits for results."""
    parts = parent.parts.exclude(state=State.PRUNED).exclude(message__role__in=SYSTEM_ROLES)
    parts = parts.exclude(reason=Reason.REPLACED)
    if parent.open_calls:
        parts = parts.filter(message__number__lt=parent.last_assistant)
    uncovered = parts.exclude(coverage=Coverage.SUMMARY)
    wanted = (
        parts.filter(message__task=True),
        parts.filter(state=State.PINNED),
        uncovered.filter(fate__in=PRESENT_FATES),
        uncovered.filter(message__number__gte=_look_back(parent)),
        *(parts.filter(number__in=batch) for batch in batches(noted)),
    )
    numbers: set[int] = set()
    new = {n for rows in wanted for n in rows.values_list("message__number", flat=True)}
    while new:  # a message comes whole, and brings the other halves of its calls
        numbers |= new
        related = batches(find_parts(parent, message_ids=new))
        rows = parts.values_list("message__number", flat=True)
        new = {n for batch in related for n in rows.filter(number__in=batch)} - numbers
    return sorted(numbers)


def _look_back(parent: Session) -> int:
    room = LOOK_BACK_BUDGETS * limits_of(parent).budget
    sizes = parent.messages.order_by("-number").values_list("number", "tokens")
    for number, tokens in sizes.iterator(chunk_size=500):
        if (room := room - tokens) < 0:
            return number + 1
    return 1


def _originals(parent: Session, numbers: list[int]) -> list[ReceivedMessage]:
    rows = parent.messages.order_by("number").values_list("raw", "dialect", "time", "author")
    return [
        read_message(raw, Dialect(dialect), time, author)
        for batch in batches(numbers)
        for raw, dialect, time, author in rows.filter(number__in=batch)
    ]


def _end_task(child: Session, last: int) -> None:
    """A user message that follows the task only because the summary is between is no part of it."""
    if child.messages.filter(number__lte=last, task=True).exists():
        child.messages.filter(number__gt=last, task=True).update(task=False)
        child.task_end = min(child.task_end, last)
