"""Purge a string. Rows are searched without a lock, and then rewritten in batches."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ctxgc.models import Fact, Memory, Session, Summary
from ctxgc.purge.bans import screened_key
from ctxgc.purge.derived import update_title_copies
from ctxgc.purge.progress import PurgeProgress
from ctxgc.purge.rewriting import SessionRewrite, remove_purged_names, store_changes
from ctxgc.purge.stored_text import (
    message_batches,
    messages_containing,
    model_label,
    rows_of_session,
    rows_outside_sessions,
    scrubbed_rows,
)
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.messages import scrub_message
from ctxgc.search.indexing import reindex_summary
from ctxgc.sessions.heap import model_of
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import batches

REWRITE_BATCH_SIZE = 100


def purge_string_in(session_id: str, finder: StringFinder, progress: PurgeProgress) -> None:
    with locked(session_id) as session:
        pass  # it has waited for writes that began before the ban
    for numbers in batches(_matching_messages(session, finder, progress), REWRITE_BATCH_SIZE):
        progress.check_stop()
        with progress.rewriting(session_id) as rewrite:
            newest = rewrite.session.last_assistant
            pairs = [
                (held, scrub_message(held, finder, newest=held.message.id == newest))
                for held in messages_containing(rewrite.session, numbers, finder)
            ]
            store_changes(rewrite, progress.purge, pairs)
            remove_purged_names(rewrite, finder.seen)
    found = list(_matching_rows(rows_of_session(session_id), finder))
    key = screened_key(session.key, finder)
    if found or key != session.key:
        with progress.rewriting(session_id) as rewrite:
            remove_purged_names(rewrite, finder.seen)
            for rows in found:
                _scrub_in_session(rewrite, rows, finder)
            if key != session.key:
                rewrite.session.key = key
                rewrite.places[model_label(Session)] += 1
        _scrub(session.former_values.all(), finder)  # that write saved the old values


def purge_string_elsewhere(finder: StringFinder, progress: PurgeProgress) -> None:
    """Purge rows outside sessions: policies, upload reports, lab results and the admin's log."""
    for rows in _matching_rows(rows_outside_sessions(progress.purge.project_id), finder):
        progress.check_stop()
        with transaction.atomic():
            progress.add(Counter({model_label(rows.model): len(_scrub(rows, finder))}))


def _matching_messages(
    session: Session, finder: StringFinder, progress: PurgeProgress
) -> Iterator[int]:
    for batch in message_batches(session):
        progress.check_stop()
        yield from (held.message.id for held in messages_containing(session, batch, finder))


def _matching_rows(
    tables: Iterator[QuerySet[Any]], finder: StringFinder
) -> Iterator[QuerySet[Any]]:
    for rows in tables:
        for batch in batches([id for id, _ in scrubbed_rows(rows, finder)]):
            yield rows.model._base_manager.filter(pk__in=batch)


def _scrub(rows: QuerySet[Any], finder: StringFinder) -> dict[Any, dict[str, Any]]:
    changed = dict(scrubbed_rows(rows, finder))
    for id, changes in changed.items():
        rows.filter(pk=id).update(**changes)
    return changed


def _scrub_in_session(rewrite: SessionRewrite, rows: QuerySet[Any], finder: StringFinder) -> None:
    session = rewrite.session
    if rows.model is Fact:
        rewrite.places["facts"] += rows.delete()[0]
        return
    changed = _scrub(rows, finder)
    rewrite.places[model_label(rows.model)] += len(changed)
    if rows.model is Session:
        for name, value in changed.get(session.id, {}).items():
            setattr(session, name, value)
        update_title_copies(session.id, session.title)
    for row in rows.filter(pk__in=changed) if rows.model in (Summary, Memory) else ():
        rows.filter(pk=row.pk).update(tokens=model_of(session).meter.count(row.text))
        if rows.model is Summary:
            reindex_summary(session, row)
