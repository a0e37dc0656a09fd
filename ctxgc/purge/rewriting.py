"""Store the messages that a purge has changed, and update everything derived from them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from ctxgc.engine.heap import Heap
from ctxgc.engine.names import names_in
from ctxgc.engine.plain_text import part_text
from ctxgc.engine.summaries import SummaryMode
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import PURGED_MARK, Fate, Part, Reason, State
from ctxgc.formats.render import count_tools
from ctxgc.models import Job, Memory, Purge, Revision, Run, Session, Span
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.part_status import ActorKind
from ctxgc.purge.derived import (
    erase_proof_replies,
    erase_summaries,
    rebuild_stubs,
    remove_names,
    rewrite_notes,
    update_title,
)
from ctxgc.purge.stored_text import model_label
from ctxgc.purge.text.messages import StoredMessage
from ctxgc.search.indexing import reindex_part
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.coverage import make_newest, no_longer_covered, summary_lineage
from ctxgc.sessions.heap import heap_to_send, model_of, policy_of
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.sharing import own_content
from ctxgc.sessions.writing import log_event, run_plan, writing
from ctxgc.summaries.queueing import queue_summary

# A job that restarted at once could read text that the purge has not reached yet.
JOB_DELAY = timedelta(seconds=20)
_PART_COLUMNS = ("kind", "text", "body", "body_tokens", "fields", "seal", "tool", "call_id")


@dataclass(slots=True)
class SessionRewrite:
    """One transaction's changes to a session."""

    session: Session
    places: Counter[str] = field(default_factory=Counter)
    sessions: int = 0  # how many sessions this purge changed for the first time
    names: set[str] = field(default_factory=set)  # names that were removed from its parts
    erased: list[str] = field(default_factory=list)  # erased summaries; children may have copies


@contextmanager
def rewrite_session(session_id: str, purge: Purge) -> Iterator[SessionRewrite]:
    """Lock a session for purging. If the block changes anything, a run then repairs the payload."""
    with writing(session_id, touch=False) as session:
        before, tools = heap_to_send(session), session.tools
        yield (rewrite := SessionRewrite(session))
        if +rewrite.places:
            earlier = session.runs.filter(kind=Run.Kind.PURGE, note=str(purge))
            rewrite.sessions += not earlier.exists()
            _finish_with_run(session, purge, before, tools_changed=session.tools != tools)
            _restart_jobs(session)
        for child in session.children.filter(purging=False) if rewrite.erased else ():
            copies = child.summaries.filter(author=session.id, purged=False)
            if ids := [c.id for c in copies if any(_is_copy(c.text, t) for t in rewrite.erased)]:
                with rewrite_session(child.id, purge) as inner:
                    _erase_summaries(inner, purge, ids)
                rewrite.places += inner.places
                rewrite.sessions += inner.sessions


def store_changes(
    rewrite: SessionRewrite, purge: Purge, pairs: Sequence[tuple[StoredMessage, StoredMessage]]
) -> None:
    """Each pair is (the stored message, its purged version)."""
    session, changed = rewrite.session, set[int]()
    for old, new in pairs:
        if old != new:
            changed |= _store_message(rewrite, old, new)
    if not changed:
        return
    rewrite.places["samples"] += erase_proof_replies(session)
    rewrite.places["stubs"] += rebuild_stubs(session, changed)
    rewrite.places["ledgers"] += rewrite_notes(session, changed)
    parts = session.parts.filter(number__in=changed)
    memories = session.memories.filter(spans__part__in=parts).distinct()
    rewrite.places["memories"] += session.memories.filter(id__in=memories.values("id")).update(
        text="", tokens=0, status=Memory.Status.DISCARDED
    )
    quoting = session.summaries.filter(spans__part__in=parts).values_list("id", flat=True)
    covered = parts.exclude(coverage="", consumed=0).exists()
    _erase_summaries(rewrite, purge, set(quoting), recover=covered)
    # Emptied, not deleted: a later purge uses these spans to find hand-written summaries.
    Span.objects.filter(part__in=parts).update(start=0, end=0, last=False)


def remove_purged_names(rewrite: SessionRewrite, strings: Collection[str] = ()) -> None:
    """Remove from ledgers and facts the names that parts lost, and those in `strings`."""
    if rewrite.names or strings:
        rewrite.places += remove_names(rewrite.session, rewrite.names, strings)


def _is_copy(copy: str, text: str) -> bool:
    """Whether `copy` is `text`, allowing for pieces that a purge has already redacted."""
    at = 0
    for piece in copy.split(PURGED_MARK):
        if (at := text.find(piece, at)) < 0:
            return False
    return copy == text or PURGED_MARK in copy


def _store_message(rewrite: SessionRewrite, old: StoredMessage, new: StoredMessage) -> set[int]:
    """Return the ids of the parts that changed."""
    session, changed, growth = rewrite.session, set[int](), 0
    meter = model_of(session).meter
    row = session.messages.only("session", "number").get(number=old.message.id)
    own_content(session, row.id)
    row.author = new.message.author
    pairs = zip(old.message.parts, new.message.parts, strict=True)
    for index, (old_part, part) in enumerate(pairs):
        old_texts, new_texts = old.revisions.get(index, ()), new.revisions.get(index, ())
        if (old_part, old_texts, old.message.author) == (part, new_texts, new.message.author):
            continue
        stored = row.parts.get(number=part.id)
        for number, text in enumerate(new_texts):
            if text != old_texts[number]:
                revision = Revision.objects.filter(part=stored, number=number)
                rewrite.places["revisions"] += revision.update(text=text)
        for name in _PART_COLUMNS:
            setattr(stored, name, getattr(part, name))
        stored.tokens = meter.count_part(part)
        if (
            stored.state == State.PINNED and stored.reason == Reason.UNBOUND
        ):  # its signature is gone
            stored.fate, stored.reason = Fate.LIVE, Reason.PINNED
        stored.save()
        reindex_part(session, stored, part.text)
        growth += stored.tokens - old_part.tokens
        if (old_part, old_texts) != (part, new_texts):
            changed.add(part.id)
            rewrite.names |= _names(old_part, old_texts) - _names(part, new_texts)
    # A title is cut from a whole block, which its code fences may have split into several parts.
    for block in sorted({part.block for part in old.message.parts if part.id in changed}):
        indexes = [index for index, part in enumerate(old.message.parts) if part.block == block]
        before, after = ("".join(map(each.original, indexes)) for each in (old, new))
        rewrite.places[model_label(Session)] += update_title(session, before, after)
    session.messages.filter(id=row.id).update(
        **{name: getattr(new, name) for name in ("raw", "source", "reply")},
        author=new.message.author,
        fields=new.message.fields,
        awaits_echo=False,
        tokens=F("tokens") + growth,
    )
    session.history_tokens += growth
    # A cleared part's stub is the client's text, which only `reply` has too.
    if old.reply != new.reply:
        changed |= {
            part.id for part in old.message.parts if part.placement.reason is Reason.TRIMMED
        }
    rewrite.places += {"messages": 1, "parts": len(changed)}
    return changed


def _names(part: Part, earlier: Sequence[str]) -> set[str]:
    return {name for text in (part.text, *earlier) for name in names_in(part_text(part, text))}


def _erase_summaries(
    rewrite: SessionRewrite, purge: Purge, ids: Collection[int], *, recover: bool = False
) -> None:
    """Erase these versions, and make the newest remaining valid one current."""
    session = rewrite.session
    texts = erase_summaries(session, ids, by_hand_too=purge.kind == Purge.Kind.PARTS)
    rewrite.erased += texts
    rewrite.places["summaries"] += len(texts)
    if ids or recover:
        valid = set(session.summaries.filter(stale=False).values_list("id", flat=True))
        newest = next((id for id in summary_lineage(session.summary) if id in valid), 0)
        make_newest(session, session.summaries.filter(id=newest).first())


def _restart_jobs(session: Session) -> None:
    """Requeue active jobs, which may have read the old text. With no lease they can't commit."""
    later = timezone.now() + JOB_DELAY
    session.jobs.filter(status__in=ACTIVE_STATUSES).update(
        status=Job.Status.QUEUED, lease="", attempts=0, sent=None, not_before=later
    )


def _finish_with_run(session: Session, purge: Purge, before: Heap, *, tools_changed: bool) -> None:
    session.tool_tokens = count_tools(session.tools, model_of(session).meter)
    session.summary = session.summaries.filter(id=session.summary_id or 0).first()
    session.last_run = last = session.runs.filter(id=session.last_run_id or 0).first()
    actor = Actor(purge.actor, ActorKind(purge.actor_kind))
    cause = Cause(Run.Kind.PURGE, actor, str(purge), tokens_before=session.payload_tokens)
    shown = last.summary if last else None
    withdrawn = bool(shown and shown.stale and shown != session.summary)
    summary_mode = SummaryMode.SHOW if withdrawn or no_longer_covered(session) else None
    session.rebuilding &= not withdrawn
    start = 0 if tools_changed else _first_change(before, heap_to_send(session))
    if not run_plan(session, cause, summary_mode=summary_mode, changed_from=start):
        log_event(session, cause)
    if withdrawn and policy_of(session).enabled:
        queue_summary(session, Trigger.STATE, swept=True)


def _first_change(before: Heap, after: Heap) -> int | None:
    """The first message at which the payload differs. The prompt cache is kept up to there."""
    old = {message.id: message for message in before.messages}
    starts = [message.id for message in after.messages if message != old.get(message.id)]
    if before.notes != after.notes:
        starts.append(after.notes.anchor + 1)
    return min(starts, default=None)
