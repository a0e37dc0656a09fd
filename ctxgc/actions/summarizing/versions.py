"""Changing a summary by hand: override, revert and reset."""

import re
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import Max

from ctxgc.actions.actor import Actor
from ctxgc.actions.indexing import index_summary
from ctxgc.actions.runs import Cause
from ctxgc.actions.sessions import Setup, create_session, setup_of
from ctxgc.actions.summarizing.coverage import make_newest
from ctxgc.actions.summarizing.jobs import end_job
from ctxgc.actions.writing import run_plan, writing
from ctxgc.engine.summaries import Landing, digest
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.purge.scrubbing import scrub_own
from ctxgc.models import Job, Run, Session, Summary
from ctxgc.models.standing import ActorKind
from ctxgc.models.token import Owner
from ctxgc.queries.heap import limits_of, model_of
from ctxgc.queries.lookups import get_session
from ctxgc.queries.purge.screen import banned_strings
from ctxgc.queries.summaries import active_job, changed_since_written, get_summary


def override(
    session_id: str,
    text: str,
    actor: Actor,
    source: Summary.Source = Summary.Source.MANUAL,
    *,
    expected: int | None = None,
) -> Run | None:
    """A new version with this text, which stands for all that the newest did.

    `expected` is the version that was edited: the text can't stand for what a later one covers.
    """
    text = text.replace("\r\n", "\n").strip()
    with writing(session_id) as session:
        if not text:
            raise BadInput("a summary can't be empty; reset it instead")
        text = scrub_own(text, banned_strings(session.id))
        tokens, budget = digest(text, 0, model_of(session).meter).tokens, limits_of(session).budget
        if tokens > budget // 2:
            raise BadInput(
                f"the summary has {tokens:,} tokens, over half of the budget of {budget:,}"
            )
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


@transaction.atomic
def create_child(
    parent_id: str, owner: Owner, actor: Actor, setup: Setup, **fields: Any
) -> Session:
    """A sub-agent's session: its parent's settings where `setup` has none, and its summary."""
    parent = get_session(parent_id)
    inherited = setup.over(replace(setup_of(parent), title=None, tools=None))
    child = create_session(
        owner, inherited, parent=parent, relation=Session.Relation.SUBAGENT, **fields
    )
    if parent.summary:
        with writing(child.id) as child:
            # The parent's part ids would name other parts in the child.
            text = re.sub(r"(?m) \(part \d+\)$", "", parent.summary.text)
            add_version(child, text, Summary.Source.INHERITED, parent.id)
            _show(child, actor, "Version 1, from the parent session", 0)
    return child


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
    return run_plan(session, cause, landing=Landing.SHOW, queue=False)
