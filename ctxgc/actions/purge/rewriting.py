"""Storing messages that a purge has changed, and mending all that was made from them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from ctxgc.actions.actor import Actor
from ctxgc.actions.indexing import reindex_part
from ctxgc.actions.purge.derived import (
    erase_summaries,
    forget_names,
    restub,
    retitle,
    rewrite_notes,
)
from ctxgc.actions.runs import Cause
from ctxgc.actions.summarizing.coverage import make_newest, no_longer_covered
from ctxgc.actions.summarizing.queueing import queue_if_allowed
from ctxgc.actions.writing import log_event, run_plan, writing
from ctxgc.engine.heap import Heap
from ctxgc.engine.names import names_in
from ctxgc.engine.prose import prose
from ctxgc.engine.summaries import Landing
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Part, Reason, State
from ctxgc.formats.purge.messages import Held
from ctxgc.formats.purge.scrubbing import MARK
from ctxgc.formats.render import count_tools
from ctxgc.models import Job, Memory, Purge, Revision, Run, Session, Span
from ctxgc.models.leased import ACTIVE
from ctxgc.models.standing import ActorKind
from ctxgc.queries.heap import heap_to_send, model_of, policy_of
from ctxgc.queries.purge.holdings import noun_of
from ctxgc.queries.summaries import lineage

# A job that began again at once would read what the purge has yet to reach.
JOB_DELAY = timedelta(seconds=20)
_PART = ("kind", "text", "body", "body_tokens", "fields", "seal", "tool", "call_id")


@dataclass(slots=True)
class Rewrite:
    """One transaction's changes to a session."""

    session: Session
    places: Counter[str] = field(default_factory=Counter)
    sessions: int = 0  # it and its children, as far as the purge had not changed them before
    names: set[str] = field(default_factory=set)  # that its parts no longer have
    erased: list[str] = field(default_factory=list)  # summaries, of which children may hold copies


@contextmanager
def rewriting(session_id: str, purge: Purge) -> Iterator[Rewrite]:
    """If anything was changed, the block ends with a run that makes the payload sound again."""
    with writing(session_id, touch=False) as session:
        before, tools = heap_to_send(session), session.tools
        yield (rewrite := Rewrite(session))
        if +rewrite.places:
            earlier = session.runs.filter(kind=Run.Kind.PURGE, note=str(purge))
            rewrite.sessions += not earlier.exists()
            _conclude(session, purge, before, retooled=session.tools != tools)
            _restart_jobs(session)
        for child in session.children.filter(purging=False) if rewrite.erased else ():
            copies = child.summaries.filter(author=session.id, purged=False)
            if ids := [c.id for c in copies if any(_is_copy(c.text, t) for t in rewrite.erased)]:
                with rewriting(child.id, purge) as inner:
                    _erase_summaries(inner, purge, ids)
                rewrite.places += inner.places
                rewrite.sessions += inner.sessions


def store_changes(rewrite: Rewrite, purge: Purge, pairs: Sequence[tuple[Held, Held]]) -> None:
    """Each pair is a message as it is stored, and as it is to be."""
    session, changed = rewrite.session, set[int]()
    for old, new in pairs:
        if old != new:
            changed |= _store_message(rewrite, old, new)
    if not changed:
        return
    rewrite.places["stubs"] += restub(session, changed)
    rewrite.places["ledgers"] += rewrite_notes(session, changed)
    parts = session.parts.filter(number__in=changed)
    memories = session.memories.filter(spans__part__in=parts).distinct()
    rewrite.places["memories"] += session.memories.filter(id__in=memories.values("id")).update(
        text="", tokens=0, status=Memory.Status.DISCARDED
    )
    quoting = session.summaries.filter(spans__part__in=parts).values_list("id", flat=True)
    covered = parts.exclude(coverage="", consumed=0).exists()
    _erase_summaries(rewrite, purge, set(quoting), recover=covered)
    # Emptied and not deleted: by them, a later purge still finds what was written by hand.
    Span.objects.filter(part__in=parts).update(start=0, end=0, last=False)


def forget(rewrite: Rewrite, gone: Collection[str] = ()) -> None:
    """Takes the names that parts have lost, and any within `gone`, out of ledgers and facts."""
    if rewrite.names or gone:
        rewrite.places += forget_names(rewrite.session, rewrite.names, gone)


def _is_copy(copy: str, text: str) -> bool:
    """A purge may have reached the copy first, and left marks in it."""
    at = 0
    for piece in copy.split(MARK):
        if (at := text.find(piece, at)) < 0:
            return False
    return copy == text or MARK in copy


def _store_message(rewrite: Rewrite, old: Held, new: Held) -> set[int]:
    """The parts that have changed."""
    session, changed, growth = rewrite.session, set[int](), 0
    meter = model_of(session).meter
    row = session.messages.only("session", "number").get(number=old.message.id)
    row.author = new.message.author
    for place, (was, part) in enumerate(zip(old.message.parts, new.message.parts, strict=True)):
        earlier, later = old.revisions.get(place, ()), new.revisions.get(place, ())
        if (was, earlier, old.message.author) == (part, later, new.message.author):
            continue
        stored = row.parts.get(number=part.id)
        for number, text in enumerate(later):
            if text != earlier[number]:
                revision = Revision.objects.filter(part=stored, number=number)
                rewrite.places["revisions"] += revision.update(text=text)
        for name in _PART:
            setattr(stored, name, getattr(part, name))
        stored.tokens = meter.count_part(part)
        if stored.state == State.PINNED and stored.fate != Fate.LIVE:  # it was left out as signed
            stored.fate, stored.reason = Fate.LIVE, Reason.PINNED
        stored.save()
        reindex_part(session, stored, part.text)
        growth += stored.tokens - was.tokens
        if (was, earlier) != (part, later):
            changed.add(part.id)
            rewrite.names |= _names(was, earlier) - _names(part, later)
            retitled = retitle(session, old.original(place), new.original(place))
            rewrite.places[noun_of(Session)] += retitled
    session.messages.filter(id=row.id).update(
        **{name: getattr(new, name) for name in ("raw", "source", "reply")},
        author=new.message.author,
        fields=new.message.fields,
        awaits_echo=False,
        tokens=F("tokens") + growth,
    )
    session.history_tokens += growth
    rewrite.places += {"messages": 1, "parts": len(changed)}
    return changed


def _names(part: Part, earlier: Sequence[str]) -> set[str]:
    return {name for text in (part.text, *earlier) for name in names_in(prose(part, text))}


def _erase_summaries(
    rewrite: Rewrite, purge: Purge, ids: Collection[int], *, recover: bool = False
) -> None:
    """The newest version that is still sound takes over."""
    session = rewrite.session
    texts = erase_summaries(session, ids, by_hand_too=purge.kind == Purge.Kind.PARTS)
    rewrite.erased += texts
    rewrite.places["summaries"] += len(texts)
    if ids or recover:
        sound = set(session.summaries.filter(stale=False).values_list("id", flat=True))
        newest = next((id for id in lineage(session.summary) if id in sound), 0)
        make_newest(session, session.summaries.filter(id=newest).first())


def _restart_jobs(session: Session) -> None:
    """One that is under way has read the old text. Without its lease it can commit nothing."""
    later = timezone.now() + JOB_DELAY
    session.jobs.filter(status__in=ACTIVE).update(
        status=Job.Status.QUEUED, lease="", attempts=0, sent=None, not_before=later
    )


def _conclude(session: Session, purge: Purge, before: Heap, *, retooled: bool) -> None:
    session.tool_tokens = count_tools(session.tools, model_of(session).meter)
    session.summary = session.summaries.filter(id=session.summary_id or 0).first()
    session.last_run = last = session.runs.filter(id=session.last_run_id or 0).first()
    cause = Cause(Run.Kind.PURGE, Actor(purge.actor, ActorKind(purge.actor_kind)), str(purge))
    withdrawn = bool(
        last and last.summary and last.summary.stale and last.summary != session.summary
    )
    landing = Landing.SHOW if withdrawn or no_longer_covered(session) else None
    session.rebuilding &= not withdrawn
    start = 0 if retooled else _first_change(before, heap_to_send(session))
    if not run_plan(session, cause, landing=landing, changed_from=start):
        log_event(session, cause)
    if withdrawn and policy_of(session).enabled:
        queue_if_allowed(session, Trigger.STATE, swept=True)


def _first_change(before: Heap, after: Heap) -> int | None:
    """The first message from which the payload differs, so that the rest of the cache is kept."""
    old = {message.id: message for message in before.messages}
    starts = [message.id for message in after.messages if message != old.get(message.id)]
    if before.notes != after.notes:
        starts.append(after.notes.anchor + 1)
    return min(starts, default=None)
