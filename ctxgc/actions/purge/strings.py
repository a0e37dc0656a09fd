"""Purge a string. Rows are searched without a lock, and then rewritten in batches."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ctxgc.actions.indexing import reindex_summary
from ctxgc.actions.purge.derived import copy_title
from ctxgc.actions.purge.progress import Progress
from ctxgc.actions.purge.rewriting import Rewrite, forget, store_changes
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.messages import scrubbed
from ctxgc.models import Fact, Memory, Session, Summary
from ctxgc.queries.heap import model_of
from ctxgc.queries.lookups import batches, get_session
from ctxgc.queries.purge.bans import screened_key
from ctxgc.queries.purge.holdings import (
    changes_in,
    messages_with,
    noun_of,
    rows_of_no_session,
    rows_of_session,
    stretches,
)

REWRITTEN_AT_ONCE = 100


def purge_string_in(session_id: str, finder: Finder, progress: Progress) -> None:
    with transaction.atomic():  # wait for writes that began before the ban
        session = get_session(session_id, lock=True)
    for numbers in batches(_matching_messages(session, finder, progress), REWRITTEN_AT_ONCE):
        progress.go_on()
        with progress.rewriting(session_id) as rewrite:
            newest = rewrite.session.last_assistant
            pairs = [
                (held, scrubbed(held, finder, newest=held.message.id == newest))
                for held in messages_with(rewrite.session, numbers, finder)
            ]
            store_changes(rewrite, progress.purge, pairs)
            forget(rewrite, finder.seen)
    found = list(_matching_rows(rows_of_session(session_id), finder))
    key = screened_key(session.key, finder)
    if found or key != session.key:
        with progress.rewriting(session_id) as rewrite:
            forget(rewrite, finder.seen)
            for rows in found:
                _scrub_in_session(rewrite, rows, finder)
            if key != session.key:
                rewrite.session.key = key
                rewrite.places[noun_of(Session)] += 1
        _scrub(session.former_values.all(), finder)  # that write saved the old values


def purge_string_elsewhere(finder: Finder, progress: Progress) -> None:
    """Purge rows outside sessions: policies, upload reports, lab results and the admin's log."""
    for rows in _matching_rows(rows_of_no_session(), finder):
        progress.go_on()
        with transaction.atomic():
            progress.add(Counter({noun_of(rows.model): len(_scrub(rows, finder))}))


def _matching_messages(session: Session, finder: Finder, progress: Progress) -> Iterator[int]:
    for batch in stretches(session):
        progress.go_on()
        yield from (held.message.id for held in messages_with(session, batch, finder))


def _matching_rows(tables: Iterator[QuerySet[Any]], finder: Finder) -> Iterator[QuerySet[Any]]:
    for rows in tables:
        for batch in batches([id for id, _ in changes_in(rows, finder)]):
            yield rows.model._base_manager.filter(pk__in=batch)


def _scrub(rows: QuerySet[Any], finder: Finder) -> dict[Any, dict[str, Any]]:
    changed = dict(changes_in(rows, finder))
    for id, changes in changed.items():
        rows.filter(pk=id).update(**changes)
    return changed


def _scrub_in_session(rewrite: Rewrite, rows: QuerySet[Any], finder: Finder) -> None:
    session = rewrite.session
    if rows.model is Fact:
        rewrite.places["facts"] += rows.delete()[0]
        return
    changed = _scrub(rows, finder)
    rewrite.places[noun_of(rows.model)] += len(changed)
    if rows.model is Session:
        for name, value in changed.get(session.id, {}).items():
            setattr(session, name, value)
        copy_title(session.id, session.title)
    for row in rows.filter(pk__in=changed) if rows.model in (Summary, Memory) else ():
        rows.filter(pk=row.pk).update(tokens=model_of(session).meter.count(row.text))
        if rows.model is Summary:
            reindex_summary(session, row)
