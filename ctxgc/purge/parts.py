"""Purging parts, and their copies in other branches."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ctxgc.engine.values import PURGED_MARK
from ctxgc.models import Ban, Run, Session
from ctxgc.purge.preview import find_part_copies, messages_of_parts
from ctxgc.purge.progress import PurgeProgress
from ctxgc.purge.rewriting import remove_purged_names, store_changes
from ctxgc.purge.screen import SOURCES
from ctxgc.purge.stored_text import MESSAGES_PER_BATCH, load_stored_messages, message_batches
from ctxgc.purge.text.messages import StoredMessage, erase_parts, without_citations
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import batches, recalled_copies


def purge_parts_in(session_id: str, progress: PurgeProgress) -> None:
    purge = progress.purge
    with locked(session_id) as session:
        pass  # it has waited for writes that began before the ban
    if session_id == purge.sessions[0]:
        for part_ids in batches(purge.parts, MESSAGES_PER_BATCH):
            _erase(session_id, part_ids, progress)
        return
    bans = Ban.objects.filter(purge=purge, session=session)
    digests = set(bans.values_list("digest", flat=True))
    for numbers in message_batches(session) if digests else ():
        _erase(session_id, find_part_copies(session, numbers, digests), progress)


def _erase(session_id: str, part_ids: Collection[int], progress: PurgeProgress) -> None:
    progress.check_stop()
    if not part_ids:
        return
    with progress.rewriting(session_id) as rewrite:
        session, pairs, sources = rewrite.session, {}, []
        part_ids = {*part_ids, *recalled_copies(session, part_ids)}
        for held in messages_of_parts(session, part_ids):
            message = held.message
            indexes = [index for index, part in enumerate(message.parts) if part.id in part_ids]
            newest = message.id == session.last_assistant
            pairs[message.id] = held, erase_parts(held, indexes, newest=newest)
            sources += [message.id for index in indexes if message.parts[index].kind in SOURCES]
        for held in _messages_sharing_source(session, part_ids):
            pairs.setdefault(held.message.id, (held, replace(held, source=None)))
        for held in _messages_with_citations(session, min(sources)) if sources else ():
            old, new = pairs.get(held.message.id, (held, held))
            pairs[held.message.id] = old, without_citations(new)
        store_changes(rewrite, progress.purge, list(pairs.values()))
        remove_purged_names(rewrite)
        # An agent's own compaction summarizes everything before it, so it may repeat the text.
        first = next(iter(pairs))
        compactions = session.runs.filter(kind=Run.Kind.COMPACTION, at_message__gte=first)
        rewrite.places["runs"] += compactions.exclude(note__in=("", PURGED_MARK)).update(
            note=PURGED_MARK
        )


def _messages_sharing_source(
    session: Session, part_ids: Collection[int]
) -> Iterator[StoredMessage]:
    """Messages that came from the same record of an imported file as these parts."""
    groups = session.parts.filter(number__in=part_ids).values("group")
    numbers = session.parts.filter(group__in=groups).values_list("message__number", flat=True)
    related = set(numbers)
    records = {
        held.message.id: _source_records(held) for held in load_stored_messages(session, related)
    }
    near = {n + step for n in related if records[n] for step in range(-20, 21)}
    ours = [record for each in records.values() for record in each]
    for held in load_stored_messages(session, sorted(near)):
        if any(record in ours for record in _source_records(held)):
            yield held


def _source_records(held: StoredMessage) -> list[object]:
    return held.source if isinstance(held.source, list) else [held.source] * bool(held.source)


def _messages_with_citations(session: Session, first: int) -> Iterator[StoredMessage]:
    parts = session.parts.filter(message__number__gte=first, fields__contains="citations")
    return load_stored_messages(
        session, sorted(set(parts.values_list("message__number", flat=True)))
    )
