"""Clean up what was derived from purged parts: stubs, summaries, notes, facts and titles.

The caller must hold the session's lock.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import product

from ctxgc.engine import values
from ctxgc.engine.heap import Ledger, Note, RunNotes
from ctxgc.engine.hints import hint_for
from ctxgc.engine.keep.ledger import remove_from_ledger
from ctxgc.engine.keep.note import note_source_ids, revise_note
from ctxgc.engine.lost_facts import SOURCE_BY_TIER
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.stubs import as_clipped, as_collected, as_masked
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import PURGED_MARK, Fate, Reason
from ctxgc.formats.titles import typed_text
from ctxgc.models import Fact, Part, Record, Run, Sample, Session, Summary, Upload
from ctxgc.purge.stored_text import admin_entries
from ctxgc.purge.text.finder import ascii_lower
from ctxgc.search.indexing import reindex_summary
from ctxgc.sessions.coverage import mark_stale
from ctxgc.sessions.facts import NAME_IN_NOTE
from ctxgc.sessions.heap import (
    empty_heap,
    load_messages,
    load_parts,
    model_of,
    read_note_and_ledger,
)
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.runs import note_columns

# The lengths at which the proxy, and an import, cut a first message to make a title.
_TITLE_CHARS = (80, 60)


def rebuild_stubs(session: Session, changed: Collection[int]) -> int:
    """Rebuild the hints and stubs of these parts' groups, including old stubs in the log."""
    meter, count = model_of(session).meter, 0
    groups = session.parts.filter(number__in=changed).values("group")
    rows = session.parts.filter(group__in=groups)
    parts = {part.id: part for message in load_messages(rows) for part in message.parts}
    for row in rows.defer("text", "body"):
        part = parts[row.number]
        call = parts[part.group] if part.group != part.id else None
        part = replace(part, hint=hint_for(part, call))
        Part.objects.filter(id=row.id).update(hint=part.hint)
        for stub_row in (row, *Record.objects.filter(part=row).exclude(stub="")):
            if stub_row.stub and (part.id in changed or stub_row.fate == Fate.MASKED):
                stub = _rebuild_stub(part, stub_row.placement, meter)
                count += stub != stub_row.stub
                stub_row.stub, stub_row.stub_tokens = stub, meter.count_as(part, stub)
                stub_row.save(update_fields=["stub", "stub_tokens"])
    return count


def _rebuild_stub(part: values.Part, old: values.Placement, meter: TokenMeter) -> str:
    if old.fate is not Fate.CLIPPED:
        return as_masked(part, meter, old.reason).stub
    if old.reason is Reason.STALE:
        part = replace(part, text=f"[Out of date.]\n{part.text}")
    if meter.count_as(part, part.text) <= old.tokens:
        return part.text or PURGED_MARK
    return as_clipped(part, meter, old.reason or Reason.OVERSIZED, old.tokens).stub


def erase_summaries(session: Session, ids: Collection[int], *, by_hand_too: bool) -> list[str]:
    """Empty these versions and those derived from them. Return their former texts."""
    texts: list[str] = []
    for batch in batches(mark_stale(session, ids)):
        versions = session.summaries.filter(id__in=batch, purged=False)
        if not by_hand_too:
            versions = versions.exclude(source=Summary.Source.MANUAL)
        texts += versions.values_list("text", flat=True)
        for version in list(versions):
            version.text, version.tokens, version.purged = "", 0, True
            version.save()
            reindex_summary(session, version)
    return texts


def erase_proof_replies(session: Session) -> int:
    """A model may have put the text in its own words. Finished turns keep their scores."""
    samples = session.samples.exclude(replies=[], error="")
    samples.exclude(status=Sample.Status.ANSWERED).update(status=Sample.Status.CHANGED)
    return samples.update(replies=[], error="")


def remove_names(session: Session, names: set[str], strings: Collection[str]) -> Counter[str]:
    """Remove names from ledgers, facts and run notes.

    A name goes if it is a substring of one of `names` or `strings`, or contains one of `strings`.
    """
    lost, places = "\n".join(names), Counter[str]()

    def is_purged(name: str) -> bool:
        plain = ascii_lower(name)
        return name in lost or any(plain in string or string in plain for string in strings)

    meter = model_of(session).meter
    for id in list(session.ledgers.values_list("id", flat=True)):
        note, old = read_note_and_ledger(session.ledgers.get(id=id))
        new = remove_from_ledger(
            old, meter, lambda n: is_purged(n.text) or _contains_any(n.label, strings)
        )
        places["ledgers"] += new is not old and _store_note(session, id, note, new)
    facts = Fact.objects.filter(run__session=session)
    for batch in batches([id for id, name in facts.values_list("id", "name") if is_purged(name)]):
        places["facts"] += Fact.objects.filter(id__in=batch).delete()[0]
    places["runs"] += _redact_restore_notes(session, is_purged)
    return places


def rewrite_notes(session: Session, changed: Collection[int]) -> int:
    """Rebuild the lines that quote these parts, in the note of every run."""
    groups = session.parts.filter(number__in=changed).values("group")
    changed = set(session.parts.filter(group__in=groups).values_list("number", flat=True))
    Fact.objects.filter(
        run__session=session, holder__in=SOURCE_BY_TIER.values(), part__in=changed
    ).delete()
    empty, count = empty_heap(session, for_run=True), 0
    for id in list(session.ledgers.values_list("id", flat=True)):
        note, ledger = read_note_and_ledger(session.ledgers.get(id=id))
        sources = load_parts(session, note_source_ids(note, changed), ())
        heap = replace(empty, messages=sources, conversation_cache=[])
        heap = heap.with_fates(dict.fromkeys(heap.parts, as_collected(Reason.QUOTED)))
        new = revise_note(heap, note, changed)
        unlabelled = remove_from_ledger(ledger, heap.meter, lambda name: name.part in changed)
        if new is not note or unlabelled is not ledger:
            count += _store_note(session, id, new, unlabelled)
    return count


def _store_note(session: Session, id: int, note: Note, ledger: Ledger) -> int:
    return session.ledgers.filter(id=id).update(**note_columns(RunNotes(note, ledger)))


def _contains_any(text: str, strings: Collection[str]) -> bool:
    return any(string in ascii_lower(text) for string in strings)


def _redact_restore_notes(session: Session, is_purged: Callable[[str], bool]) -> int:
    """Redact "Restores <name>" notes, which are on runs, on pinned parts and on records."""
    count, runs = 0, session.runs.filter(kind=Run.Kind.STATE).exclude(note="")
    for note in set(runs.values_list("note", flat=True)):
        if (name := NAME_IN_NOTE.search(note)) and name[0] != PURGED_MARK and is_purged(name[0]):
            new = NAME_IN_NOTE.sub(PURGED_MARK, note)
            count += runs.filter(note=note).update(note=new)
            session.parts.filter(state_note=note).update(state_note=new)
            Record.objects.filter(run__session=session, state_note=note).update(state_note=new)
    return count


def update_title(session: Session, old: str, new: str) -> bool:
    """Update a title that was cut from the text `old`, and its copies in the log and envelope."""
    if old == new:
        return False
    runs = session.runs.exclude(settings_changed={})
    for id, changes in runs.values_list("id", "settings_changed"):
        titles = [_updated_title(title, old, new) for title in changes.get("title", ())]
        if titles != changes.get("title", []):
            session.runs.filter(id=id).update(settings_changed=changes | {"title": titles})
    if isinstance(given := session.envelope.get("title"), str):
        session.envelope = session.envelope | {"title": _updated_title(given, old, new)}
    before, session.title = session.title, _updated_title(session.title, old, new)
    if session.title != before:
        update_title_copies(session.id, session.title)
    return session.title != before


def _updated_title(title: str, old: str, new: str) -> str:
    # An earlier release cut titles from the whole text, with what a harness had put around it.
    for text, length in product((typed_text(old), old), _TITLE_CHARS):
        opening = shorten(text, length)
        if opening and f": {title}".endswith(f": {opening}"):
            return title.removesuffix(opening) + shorten(typed_text(new) or PURGED_MARK, length)
    return title


def update_title_copies(session_id: str, title: str) -> None:
    """Update the copies of a session's title in the admin's log and in upload reports."""
    admin_entries(session_id).update(object_repr=shorten(title, 200) or session_id)
    for upload in Upload.objects.filter(sessions__contains=session_id):
        entries = [
            entry | {"title": shorten(title, 200)} if entry["id"] == session_id else entry
            for entry in upload.sessions
        ]
        Upload.objects.filter(id=upload.id).update(sessions=entries)
