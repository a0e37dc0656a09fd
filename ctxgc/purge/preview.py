"""Preview what a purge would remove. No result contains the purged string itself."""

import json
import math
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.engine.values import PURGED_MARK, Kind, Message, State
from ctxgc.errors import BadInput, TooBig
from ctxgc.models import Session
from ctxgc.purge.bans import part_digest
from ctxgc.purge.related_sessions import related_session_ids, with_descendants
from ctxgc.purge.stored_text import (
    load_stored_messages,
    message_batches,
    messages_containing,
    model_label,
    rows_of_session,
    rows_outside_sessions,
    scrubbed_rows,
    sessions_in,
)
from ctxgc.purge.text.finder import StringFinder, ascii_lower
from ctxgc.purge.text.messages import StoredMessage, scrub_message
from ctxgc.purge.text.reserved_words import is_reserved
from ctxgc.purge.text.scrubbing import scrub_values
from ctxgc.sessions.lookups import batches, find_parts, get_session
from ctxgc.sessions.resending.keys import hashing_key

MIN_STRING_CHARS, MAX_STRING_CHARS = 6, 20_000
MAX_PARTS = 1_000
MAX_EXCERPTS = 3


@dataclass(slots=True)
class SessionImpact:
    """What a purge would remove from one session."""

    id: str
    title: str
    places: Counter[str] = field(default_factory=Counter)
    excerpts: list[tuple[int, str]] = field(default_factory=list)  # part id, text afterwards
    pins: int = 0


@dataclass(slots=True)
class PurgePreview:
    sessions: list[SessionImpact] = field(default_factory=list)
    elsewhere: Counter[str] = field(default_factory=Counter)
    unsearched: int = 0  # sessions not searched before the time ran out

    @property
    def places(self) -> Counter[str]:
        return sum((impact.places for impact in self.sessions), self.elsewhere)


def validate_purge_string(string: str) -> str:
    string = replace_surrogates(string).strip()
    if len(string) > MAX_STRING_CHARS:
        raise TooBig(f"a string to purge can have at most {MAX_STRING_CHARS:,} characters")
    if len(string) < MIN_STRING_CHARS:
        raise BadInput(f"a string to purge needs at least {MIN_STRING_CHARS} characters")
    if "\0" in string:
        raise BadInput("a string to purge can't hold NUL; purge the text on either side of it")
    if PURGED_MARK in (plain := ascii_lower(string)) or is_reserved(plain):
        raise BadInput("the string is a word that the message formats or ctxgc itself need")
    return string


def parts_to_purge(
    session: Session, message_ids: Collection[int], part_ids: Collection[int]
) -> list[int]:
    """The parts to purge. A hosted tool's linked blocks go together; a call leaves its result."""
    related = find_parts(session, message_ids, part_ids)
    if not related:
        raise BadInput("give the messages or the parts to purge")
    if len(related) > 2 * MAX_PARTS:
        raise TooBig(f"at most {MAX_PARTS:,} parts can be purged at a time")
    rows = session.parts.values_list("number", "message__number", "kind").order_by("number")
    messages, parts = set(message_ids), set(part_ids)
    chosen = [
        number
        for batch in batches(sorted(related))
        for number, message, kind in rows.filter(number__in=batch)
        if number in parts or message in messages or kind == Kind.OPAQUE
    ]
    if len(chosen) > MAX_PARTS:
        raise TooBig(f"at most {MAX_PARTS:,} parts can be purged at a time")
    return chosen


def messages_of_parts(session: Session, part_ids: Collection[int]) -> Iterator[StoredMessage]:
    rows = session.parts.values_list("message__number", flat=True)
    numbers = {n for batch in batches(part_ids) for n in rows.filter(number__in=batch)}
    return load_stored_messages(session, sorted(numbers))


def part_digests(session: Session, part_ids: Collection[int]) -> set[str]:
    return {
        part_digest(_with_original_id(session, held), part, held.original(index))
        for held in messages_of_parts(session, part_ids)
        for index, part in enumerate(held.message.parts)
        if part.id in part_ids and not is_erased(held.original(index))
    }


def is_erased(text: str) -> bool:
    return text.strip() in (
        PURGED_MARK,
        *(json.dumps({key: PURGED_MARK}) for key in ("_", "input")),
    )


def find_part_copies(session: Session, numbers: range, digests: Collection[str]) -> list[int]:
    return [
        part.id
        for held in load_stored_messages(session, numbers)
        for index, part in enumerate(held.message.parts)
        if not is_erased(part.text)
        and not (session.inherited and held.message.role.is_system)  # not copied from the parent
        and part_digest(_with_original_id(session, held), part, held.original(index)) in digests
    ]


def _with_original_id(session: Session, held: StoredMessage) -> Message:
    """Restore the message's original id: short parts' digests use it, and copies are renumbered."""
    return replace(held.message, id=session.original_message_id(held.message.id))


def preview_string(
    string: str, session_id: str | None, seconds: float = math.inf, *, project: str | None = None
) -> PurgePreview:
    """With the scope of `purge_string`. The newest sessions are searched first."""
    finder, preview = StringFinder.of(validate_purge_string(string), hashing_key()), PurgePreview()
    deadline = time.monotonic() + seconds
    if session_id:
        ids = related_session_ids(get_session(session_id), subagents=True)
    else:
        ids = list(sessions_in(project).order_by("-updated").values_list("id", flat=True))
        for rows in rows_outside_sessions(project):
            preview.elsewhere += {model_label(rows.model): len(list(scrubbed_rows(rows, finder)))}
    for done, id in enumerate(ids):
        if session := Session.objects.filter(id=id).only("title", "message_count").first():
            impact = _search_session(session, finder, deadline)
            preview.sessions += [impact] if impact.places else []
        if time.monotonic() > deadline:
            preview.unsearched = len(ids) - done
            break
    return preview


def preview_parts(session: Session, part_ids: Collection[int]) -> PurgePreview:
    digests, preview = part_digests(session, part_ids), PurgePreview()
    for id in related_session_ids(session, subagents=False):
        branch, ids = get_session(id), list(part_ids)
        if id != session.id:
            ids = [
                n
                for numbers in message_batches(branch)
                for n in find_part_copies(branch, numbers, digests)
            ]
        if ids:
            impact = SessionImpact(id, branch.title, Counter(parts=len(ids)))
            parts = branch.parts.filter(number__in=ids[:MAX_PARTS]).order_by("number")
            impact.excerpts = list(parts.values_list("number", "hint")[:MAX_EXCERPTS])
            impact.pins = parts.filter(state=State.PINNED).count()
            first = branch.summaries.filter(spans__part__in=parts).order_by("number").first()
            later = branch.summaries.filter(number__gte=first.number).count() if first else 0
            impact.places += {"summaries": later}
            preview.sessions.append(impact)
    return preview


def preview_sessions(session_ids: list[str]) -> PurgePreview:
    preview = PurgePreview()
    for session in map(get_session, with_descendants([get_session(id).id for id in session_ids])):
        places = Counter(sessions=1) + Counter(
            messages=session.message_count,
            parts=session.part_count,
            summaries=session.summaries.count(),
            runs=session.run_count,
        )
        pins = session.parts.filter(state=State.PINNED).count()
        preview.sessions.append(SessionImpact(session.id, session.title, places, pins=pins))
    return preview


def _search_session(session: Session, finder: StringFinder, deadline: float) -> SessionImpact:
    impact = SessionImpact(session.id, scrub_values(session.title, finder))
    for numbers in message_batches(session):
        for held in messages_containing(session, numbers, finder):
            after = scrub_message(held, finder, newest=False).message.parts
            pairs = zip(held.message.parts, after, strict=True)
            changed = [new for old, new in pairs if old.text != new.text]
            impact.places += {"messages": 1, "parts": len(changed)}
            impact.pins += sum(part.state is State.PINNED for part in changed)
            room = MAX_EXCERPTS - len(impact.excerpts)
            impact.excerpts += [(p.id, _excerpt_around_mark(p.text)) for p in changed[:room]]
        if time.monotonic() > deadline:
            return impact
    for rows in rows_of_session(session.id):
        impact.places += {model_label(rows.model): len(list(scrubbed_rows(rows, finder)))}
    return impact


def _excerpt_around_mark(text: str) -> str:
    start = max(text.find(PURGED_MARK) - 50, 0)
    return "…" * bool(start) + shorten(text[start:], 120)
