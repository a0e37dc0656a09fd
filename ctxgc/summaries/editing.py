"""Changing a summary by hand: override, revert and reset. Also copies one to a new session."""

import re
from collections.abc import Mapping
from typing import Any

from django.db.models import Max

from ctxgc.engine.summaries import SummaryMode, labelled_summary
from ctxgc.engine.values import Coverage, Reason
from ctxgc.errors import BadInput, Refused
from ctxgc.models import Job, Run, Session, Span, Summary
from ctxgc.models.part_status import ActorKind
from ctxgc.search.indexing import index_summary
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.coverage import cover, make_newest, summary_lineage, valid_spans
from ctxgc.sessions.heap import limits_of, model_of
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import BATCH_SIZE
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.sharing import FORKED
from ctxgc.sessions.writing import run_plan, writing
from ctxgc.summaries.jobs import end_job
from ctxgc.summaries.queries import active_job, changed_since_written, get_summary


def override(
    session_id: str,
    text: str,
    actor: Actor,
    source: Summary.Source = Summary.Source.MANUAL,
    *,
    expected: int | None = None,
) -> Run | None:
    """A new version with this text, which stands for all that the newest did.

    The newest version's own text makes none, and only puts that version into the payload.
    `expected` is the version that was edited: the text can't stand for what a later one covers.
    """
    text = text.replace("\r\n", "\n").strip()
    with writing(session_id) as session:
        if not text:
            raise BadInput("a summary can't be empty; reset it instead")
        text = hooks.screen(session.id).scrub_label(text)
        tokens, budget = (
            labelled_summary(text, 0, model_of(session).meter).tokens,
            limits_of(session).budget,
        )
        if tokens > budget // 2:
            raise BadInput(
                f"the summary has {tokens:,} tokens, over half of the budget of {budget:,}"
            )
        if (newest := session.summary) and not newest.stale and newest.text.strip() == text:
            return _show(session, actor, f"Version {newest.number}", newest.number)
        before = _take_over(session)
        if expected not in (None, before):
            now = f"version {before} is now the newest" if before else "it was reset"
            raise Refused(f"the summary changed while you were editing: {now}")
        summary = add_version(session, text, source, actor.name)
        return _show(session, actor, f"Version {summary.number}, {source.label.lower()}", before)


def revert(session_id: str, number: int, actor: Actor) -> Run | None:
    """Goes back to a version. What it does not cover returns to the payload, as room allows."""
    with writing(session_id) as session:
        summary, before = get_summary(session, number), _take_over(session)
        if summary.purged:
            raise Refused(f"version {number} has been purged")
        if actor.kind is ActorKind.AGENT and (summary.stale or changed_since_written(summary)):
            raise Refused(f"version {number} quotes what has been pruned or edited since")
        make_newest(session, summary)
        return _show(session, actor, f"Reverted to version {number}", before)


def reset(session_id: str, actor: Actor) -> Run | None:
    """Clears the summary, its coverage and the counters. Versions and history stay."""
    with writing(session_id) as session:
        before = _take_over(session)
        make_newest(session, None)
        session.summary_failures, session.paused_until = 0, None
        return _show(session, actor, "Reset", before)


def give_summary_to_child(child: Session, parent: Session, actor: Actor) -> Session:
    if parent.summary:
        with writing(child.id) as child:
            # The parent's part ids would name other parts in the child.
            text = re.sub(r"(?m) \(part \d+\)$", "", parent.summary.text)
            add_version(child, text, Summary.Source.INHERITED, parent.id)
            _show(child, actor, "Version 1, from the parent session", 0)
    return child


def give_summary_to_branch(
    branch: Session, parent: Session, matching: Mapping[int, int], sure: bool
) -> None:
    """Copies the newest version that covers only parts which the branch has too.

    `matching` has the branch's id for each of those parts.
    """
    version = None
    for id in reversed(summary_lineage(parent.summary)):
        own = list(Span.objects.filter(summary=id).values_list("part__number", flat=True))
        if any(number not in matching for number in own) or not (own or sure):
            break
        version = id
    summary = parent.summaries.filter(id=version or 0, stale=False).first()
    if summary is None:
        return
    columns = ("part__number", "start", "end", "last")
    spans = [row for batch in valid_spans(summary) for row in batch.values_list(*columns)]
    if summary.source == Summary.Source.MANUAL:  # so that the branch keeps it through edits too
        copy = add_version(branch, summary.text, Summary.Source.MANUAL, summary.author)
    else:
        copy = add_version(branch, summary.text, Summary.Source.INHERITED, parent.id)
    ours = {row[0]: row[1:] for row in branch.parts.values_list("number", "id", "revision")}
    copies = []
    for number, start, end, last in spans:
        part, revision = ours[matching[number]]
        copies.append(
            Span(summary=copy, part_id=part, revision=revision, start=start, end=end, last=last)
        )
    Span.objects.bulk_create(copies, batch_size=BATCH_SIZE)
    cover(copy.spans.all(), Coverage.SUMMARY)
    replaced = parent.parts.filter(reason=Reason.SUMMARIZED).exists()
    summary_mode = SummaryMode.REPLACE if replaced else SummaryMode.SHOW
    run_plan(
        branch,
        Cause(Run.Kind.SUMMARY, COLLECTOR, FORKED, summary_before=0),
        summary_mode=summary_mode,
    )


def add_version(
    session: Session, text: str, source: Summary.Source, author: str, **fields: Any
) -> Summary:
    """For a session that is locked. The version follows the newest, and becomes it."""
    last = session.summaries.aggregate(number=Max("number"))["number"] or 0
    session.summary = summary = session.summaries.create(
        number=last + 1,
        predecessor=session.summary,
        source=source,
        author=author,
        text=text,
        tokens=model_of(session).meter.count(text),
        **fields,
    )
    index_summary(session, summary)
    return summary


def _take_over(session: Session) -> int:
    """Stops any job, which would go on from the wrong version. Returns the newest one's number."""
    if job := active_job(session):
        end_job(session, job, Job.Status.CANCELLED)
    return session.summary_number


def _show(session: Session, actor: Actor, note: str, before: int) -> Run | None:
    cause = Cause(Run.Kind.SUMMARY, actor, note, summary_before=before)
    return run_plan(session, cause, summary_mode=SummaryMode.SHOW, queue=False)
