"""Rebuild the payload that was sent to get an earlier assistant message.

It works backwards from the present. A `Record` has a part's status before a run, a `Revision` the
text before an edit, and the session's field history its old column values.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from django.db.models import Max, Min, QuerySet, Sum

from ctxgc import models
from ctxgc.engine.hints import hint_for
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Fate, Message, Part, Role, State
from ctxgc.errors import NotFound, Refused
from ctxgc.models import Record, Revision, Session
from ctxgc.models.field_history import PAYLOAD_COLUMNS
from ctxgc.models.part_status import PART_STATUS_FIELDS, PartStatus
from ctxgc.sessions.heap import (
    empty_heap,
    limits_of,
    load_parts,
    model_of,
    open_calls,
)
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.part_rows import PRESENT_FATES
from ctxgc.sessions.payload import PayloadContext, build_context, read_consistently
from ctxgc.sessions.sharing import FORKED

# An import collects nothing between its messages, so a late turn's payload is the whole history.
MAX_TOKENS = 1_000_000
MAX_PARTS = 20_000


class TooLargeToRebuild(Refused):
    def __init__(self, message: int) -> None:
        super().__init__(
            f"the payload before message {message} is too large to rebuild: the messages before"
            " it arrived together, and nothing was collected between them"
        )


def turn_at_or_after(session: Session, message: int) -> int | None:
    """The first assistant message at or after `message`. None means the next, future turn."""
    if not 1 <= message <= session.message_count + 1:
        raise NotFound(f"the session has no message {message}")
    return _assistant_numbers(session).filter(number__gte=message).order_by("number").first()


def turn_before(session: Session, message: int) -> int | None:
    return _assistant_numbers(session).filter(number__lt=message).order_by("-number").first()


def earlier_payload(session_id: str, message: int) -> PayloadContext:
    """The result's `session` is a copy with the old values. It must never be saved."""

    def read(now: Session) -> PayloadContext:
        if (
            now.parent_id
            and message <= now.branched_after
            and now.runs.filter(note=FORKED).exists()
        ):
            return earlier_payload(now.parent_id, message)  # the fork has no runs from that time
        then = session_before(now, message)
        heap, meter = empty_heap(then), model_of(then).meter
        if meter != model_of(now).meter:
            ledger = replace(heap.notes.ledger, tokens=meter.count(heap.notes.ledger.text))
            note = replace(heap.notes.note, tokens=meter.count(heap.notes.note.text))
            heap = heap.with_notes(replace(heap.notes, note=note, ledger=ledger))
        messages = _rebuild_messages(then, recounted=meter != model_of(now).meter)
        return build_context(then, replace(heap, messages=tuple(messages)), sending=True)

    return read_consistently(session_id, read)


def session_before(now: Session, message: int) -> Session:
    then = copy(now)
    for column in PAYLOAD_COLUMNS:
        changes = now.former_values.filter(column=column, at_message__gte=message)
        if former := changes.order_by("at_message", "id").first():
            setattr(then, column, (former.same_as or former).value)
    runs = now.runs.filter(at_message__lt=message).select_related("ledger", "summary")
    then.last_run = runs.order_by("-number").first()
    then.run_count = then.last_run.number if then.last_run else 0
    then.message_count = message - 1
    then.last_assistant = turn_before(now, message) or 0
    then.task_end = min(now.task_end, message - 1)
    last = now.messages.filter(number=message - 1).annotate(part=Max("parts__number"))
    then.turn, then.part_count = last.values_list("turn", "part").first() or (0, 0)
    then.open_calls = open_calls(then.parts.filter(number__lte=then.part_count))
    return then


def part_statuses(then: Session, numbers: list[int]) -> dict[int, PartStatus]:
    """These parts' status in `then`, which is the current session or a rewound copy of it."""
    found: dict[int, PartStatus] = {}
    for batch in batches(numbers):
        ids = dict(then.parts.filter(number__in=batch).values_list("id", "number"))
        later = Record.objects.filter(part__in=ids, run__number__gt=then.run_count)
        # The earliest later record has the status we want, so it is applied last.
        records = sorted(later.only("part", *PART_STATUS_FIELDS), key=lambda record: -record.id)
        found |= {ids[record.part_id]: record for record in records}
        unchanged = models.Part.objects.filter(id__in=[id for id in ids if ids[id] not in found])
        found |= {ids[part.id]: part for part in unchanged.only(*PART_STATUS_FIELDS)}
    return found


def _assistant_numbers(session: Session) -> "QuerySet[models.Message, int]":
    return session.messages.filter(role=Role.ASSISTANT).values_list("number", flat=True)


def _statuses_in_payload(then: Session) -> dict[int, PartStatus]:
    # Part row ids rise with part numbers, and the index on records has the row ids.
    last = then.parts.filter(number=then.part_count).values_list("id", flat=True).first() or 0
    runs = then.runs.filter(number__gt=then.run_count)
    later = Record.objects.filter(run__in=runs, part__lte=last, fate__in=PRESENT_FATES)
    moved = later.values_list("part__number", flat=True)
    unmoved = then.parts.filter(fate__in=PRESENT_FATES, number__lte=then.part_count)
    numbers = {*moved.distinct()[: MAX_PARTS + 1], *unmoved.values_list("number", flat=True)}
    if len(numbers) > MAX_PARTS:
        raise TooLargeToRebuild(then.message_count + 1)
    statuses = part_statuses(then, sorted({*numbers, *then.open_calls}))
    return {id: s for id, s in statuses.items() if s.fate in PRESENT_FATES or id in then.open_calls}


def _rebuild_messages(then: Session, *, recounted: bool) -> Iterator[Message]:
    statuses, meter = _statuses_in_payload(then), model_of(then).meter
    live = {id for id, status in statuses.items() if status.fate == Fate.LIVE}
    size = sum(
        then.parts.filter(number__in=batch).aggregate(size=Sum("tokens"))["size"]
        for batch in batches(live)
    )
    if size > max(MAX_TOKENS, 2 * limits_of(then).budget):
        raise TooLargeToRebuild(then.message_count + 1)
    edits = Revision.objects.filter(replaced_by__in=then.runs.filter(number__gt=then.run_count))
    earliest = edits.values("part").annotate(first=Min("id")).values("first")
    revised = Revision.objects.filter(id__in=earliest).values_list(
        "part__number", "part__group", "text"
    )
    texts = {id: text for id, _, text in revised}
    groups = {group for _, group, _ in revised}
    # A result's hint quotes its call, so if either was edited both have to be loaded.
    related = {
        id
        for batch in batches(groups)
        for id in then.parts.filter(group__in=batch).values_list("number", flat=True)
    }
    with_content = statuses.keys() if recounted else live | (related & statuses.keys())
    messages = load_parts(then, with_content, statuses.keys() - with_content)
    parts = {p.id: replace(p, text=texts.get(p.id, p.text)) for m in messages for p in m.parts}
    for id, part in parts.items():
        if id in related:
            part = replace(part, hint=hint_for(part, parts.get(part.group)))
        part = replace(part, state=State(statuses[id].state), placement=statuses[id].placement)
        parts[id] = _recount(part, meter) if recounted or id in texts else part
    return (replace(m, parts=tuple(parts[part.id] for part in m.parts)) for m in messages)


def _recount(part: Part, meter: TokenMeter) -> Part:
    stub = part.placement.stub
    placement = replace(part.placement, tokens=meter.count_as(part, stub) if stub else 0)
    return replace(part, tokens=meter.count_part(part), placement=placement)
