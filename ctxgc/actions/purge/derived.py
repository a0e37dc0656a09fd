"""What was made from a part, and may hold a piece or a paraphrase of it. For locked sessions."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from ctxgc.actions.facts import NAME_IN_NOTE
from ctxgc.actions.indexing import reindex_summary
from ctxgc.actions.runs import note_columns
from ctxgc.actions.summarizing.coverage import mark_stale
from ctxgc.engine import values
from ctxgc.engine.facts import WHOLE
from ctxgc.engine.heap import Ledger, Note, Notes
from ctxgc.engine.hints import hint_for
from ctxgc.engine.keep.ledger import forget
from ctxgc.engine.keep.note import revised, sources_of
from ctxgc.engine.prose import shorten
from ctxgc.engine.stubs import clip, collect, mask
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Fate, Reason
from ctxgc.formats.purge.finder import folded
from ctxgc.formats.purge.scrubbing import MARK
from ctxgc.models import Fact, Part, Record, Run, Session, Summary, Upload
from ctxgc.queries.heap import empty_heap, model_of, note_in, some_parts, whole_messages
from ctxgc.queries.lookups import batches
from ctxgc.queries.purge.holdings import admin_entries

# The lengths to which an opening is cut for a title: by the proxy, and by an import.
_TITLE_CHARS = (80, 60)


def restub(session: Session, changed: Collection[int]) -> int:
    """Makes the hints and stubs of these parts' groups again, former ones too."""
    meter, count = model_of(session).meter, 0
    groups = session.parts.filter(number__in=changed).values("group")
    rows = session.parts.filter(group__in=groups)
    parts = {part.id: part for message in whole_messages(rows) for part in message.parts}
    for row in rows.defer("text", "body"):
        part = parts[row.number]
        call = parts[part.group] if part.group != part.id else None
        part = replace(part, hint=hint_for(part, call))
        Part.objects.filter(id=row.id).update(hint=part.hint)
        for holder in (row, *Record.objects.filter(part=row).exclude(stub="")):
            if holder.stub and (part.id in changed or holder.fate == Fate.MASKED):
                stub = _stub(part, holder.placement, meter)
                count += stub != holder.stub
                holder.stub, holder.stub_tokens = stub, meter.count_as(part, stub)
                holder.save(update_fields=["stub", "stub_tokens"])
    return count


def _stub(part: values.Part, old: values.Placement, meter: Meter) -> str:
    if old.fate is not Fate.CLIPPED:
        return mask(part, meter, old.reason).stub
    if old.reason is Reason.STALE:
        part = replace(part, text=f"[Out of date.]\n{part.text}")
    if meter.count_as(part, part.text) <= old.tokens:
        return part.text or MARK
    return clip(part, meter, old.reason or Reason.OVERSIZED, old.tokens).stub


def erase_summaries(session: Session, ids: Collection[int], *, by_hand_too: bool) -> list[str]:
    """Empties these versions and those that were made from them. Returns what they said."""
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


def forget_names(session: Session, names: set[str], strings: Collection[str]) -> Counter[str]:
    """These names go, and any that is a piece of one of them or of a string, or holds a string."""
    lost, places = "\n".join(names), Counter[str]()

    def gone(name: str) -> bool:
        plain = folded(name)
        return name in lost or any(plain in string or string in plain for string in strings)

    meter = model_of(session).meter
    for id in list(session.ledgers.values_list("id", flat=True)):
        note, old = note_in(session.ledgers.get(id=id))
        new = forget(old, meter, lambda name: gone(name.text) or _holds(name.label, strings))
        places["ledgers"] += new is not old and _store_note(session, id, note, new)
    facts = Fact.objects.filter(run__session=session)
    for batch in batches([id for id, name in facts.values_list("id", "name") if gone(name)]):
        places["facts"] += Fact.objects.filter(id__in=batch).delete()[0]
    places["runs"] += _unname_restored(session, gone)
    return places


def rewrite_notes(session: Session, changed: Collection[int]) -> int:
    """Makes the lines that quote these parts again, in every note that a run has left."""
    groups = session.parts.filter(number__in=changed).values("group")
    changed = set(session.parts.filter(group__in=groups).values_list("number", flat=True))
    Fact.objects.filter(run__session=session, holder__in=WHOLE.values(), part__in=changed).delete()
    empty, count = empty_heap(session, for_run=True), 0
    for id in list(session.ledgers.values_list("id", flat=True)):
        note, ledger = note_in(session.ledgers.get(id=id))
        heap = replace(
            empty, messages=some_parts(session, sources_of(note, changed), ()), reading=[]
        )
        heap = heap.placing(dict.fromkeys(heap.parts, collect(Reason.QUOTED)))
        new = revised(heap, note, changed)
        unlabelled = forget(ledger, heap.meter, lambda name: name.part in changed)
        if new is not note or unlabelled is not ledger:
            count += _store_note(session, id, new, unlabelled)
    return count


def _store_note(session: Session, id: int, note: Note, ledger: Ledger) -> int:
    return session.ledgers.filter(id=id).update(**note_columns(Notes(note, ledger)))


def _holds(text: str, strings: Collection[str]) -> bool:
    return any(string in folded(text) for string in strings)


def _unname_restored(session: Session, gone: Callable[[str], bool]) -> int:
    """The note on restoring a fact is on its run, on the parts that it pinned, and on records."""
    count, runs = 0, session.runs.filter(kind=Run.Kind.STATE).exclude(note="")
    for note in set(runs.values_list("note", flat=True)):
        if (name := NAME_IN_NOTE.search(note)) and name[0] != MARK and gone(name[0]):
            new = NAME_IN_NOTE.sub(MARK, note)
            count += runs.filter(note=note).update(note=new)
            session.parts.filter(state_note=note).update(state_note=new)
            Record.objects.filter(run__session=session, state_note=note).update(state_note=new)
    return count


def retitle(session: Session, old: str, new: str) -> bool:
    """For a title that was cut from a part's text, and its copies in the log of settings."""
    if old == new:
        return False
    for id, changes in session.runs.exclude(settings_changed={}).values_list(
        "id", "settings_changed"
    ):
        titles = [_retitled(title, old, new) for title in changes.get("title", ())]
        if titles != changes.get("title", []):
            session.runs.filter(id=id).update(settings_changed=changes | {"title": titles})
    before, session.title = session.title, _retitled(session.title, old, new)
    if session.title != before:
        copy_title(session.id, session.title)
    return session.title != before


def _retitled(title: str, old: str, new: str) -> str:
    for length in _TITLE_CHARS:
        opening = shorten(old, length)
        if opening and f": {title}".endswith(f": {opening}"):
            return title.removesuffix(opening) + shorten(new, length)
    return title


def copy_title(session_id: str, title: str) -> None:
    """The admin's log and the reports on uploads name a session by its title at the time."""
    admin_entries(session_id).update(object_repr=shorten(title, 200) or session_id)
    for upload in Upload.objects.filter(sessions__contains=session_id):
        entries = [
            entry | {"title": shorten(title, 200)} if entry["id"] == session_id else entry
            for entry in upload.sessions
        ]
        Upload.objects.filter(id=upload.id).update(sessions=entries)
