"""Importing files. A conversation that is known already gains only its new messages."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.adoption import adopt_children
from ctxgc.actions.resend import Resent, begin, catch_up
from ctxgc.actions.sessions import Setup
from ctxgc.actions.summaries import override
from ctxgc.actions.unpacking import unpack
from ctxgc.engine.prose import shorten
from ctxgc.engine.values import Role
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.archive import Archive
from ctxgc.formats.chain import chain
from ctxgc.formats.conversations import read_source
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.sources import File, Source
from ctxgc.formats.values import Conversation, Json, Skipped
from ctxgc.models import Session, Summary, User
from ctxgc.queries.identity import keys_in_use, lock_owner

# A transaction ends at either. It spares small conversations a commit each, and keeps other
# writers waiting for about half a second.
BATCH_MESSAGES = 1_000
BATCH_CHARS = 2_000_000


@dataclass(frozen=True, slots=True)
class Importer:
    """Who imports, and what the sessions are given."""

    owner: User
    actor: Actor
    setup: Setup = field(default_factory=Setup)
    parent: str | None = None
    # Called before each commit, so that a report can be stored with what it reports.
    on_stored: Callable[[list["Imported"]], None] = lambda _: None


@dataclass(frozen=True, slots=True)
class Imported:
    session: Session
    added: int

    @property
    def entry(self) -> Json:
        return {"id": self.session.id, "title": self.session.title, "added": self.added}


@dataclass(frozen=True, slots=True)
class Unread:
    where: str
    reason: str
    failed: bool = False  # nothing came of a file that should have held a conversation

    @property
    def entry(self) -> Json:
        return {"where": self.where, "reason": self.reason}

    @classmethod
    def of(cls, file: File, place: str, reason: str, *, failed: bool = False) -> "Unread":
        return cls(", ".join(filter(None, (file.where, place))), reason, failed)


def import_sources(
    sources: Iterable[Source], importer: Importer, *, growing: bool = False
) -> Iterator[Imported | Unread]:
    """Each result comes once it is stored. Files that are `growing` may end in half a line."""
    batch: list[tuple[File, Resent]] = []
    messages = chars = 0
    for source in sources:
        for found in _read(source, importer, growing):
            if not isinstance(found, Resent):
                yield found
                continue
            batch.append((source.file, found))
            messages += len(found.hashes)
            chars += sum(len(p.text) for r in found.conversation.messages for p in r.message.parts)
            if messages >= BATCH_MESSAGES or chars >= BATCH_CHARS:
                yield from _store_all(batch, importer)
                batch, messages, chars = [], 0, 0
    if batch:
        yield from _store_all(batch, importer)


def _read(
    source: Source, importer: Importer, growing: bool
) -> Iterator[Resent | Imported | Unread]:
    file = source.file
    openings: Counter[str] = Counter()
    held: Conversation | None = None  # its title depends on whether another follows
    alone = True
    try:
        for found in read_source(source, growing=growing):
            if isinstance(found, Skipped):
                yield Unread.of(file, found.place, found.reason)
                continue
            if isinstance(found, Archive):
                yield _unpack(found, importer)
                continue
            if held:
                alone = False
                yield _resent(file, held, importer, openings, alone=False)
            held = found
    except BadInput as error:
        yield Unread.of(file, error.place, error.cause, failed=not (held or file.optional))
    if held:
        yield _resent(file, held, importer, openings, alone=alone)


def _resent(
    file: File,
    conversation: Conversation,
    importer: Importer,
    openings: Counter[str],
    *,
    alone: bool,
) -> Resent:
    setup = replace(
        importer.setup,
        model=importer.setup.model or conversation.model or None,
        tools=conversation.tools or None,
        reply_tokens=conversation.reply_tokens or None,
    )
    messages = [received.message for received in conversation.messages]
    started = conversation.time or next((m.time for m in messages if m.time), None)
    columns: dict[str, object] = {"created": started} if started else {}
    if conversation.parent_id and not importer.parent:
        columns["parent_key"] = _key(conversation.parent_id)
    return Resent(
        importer.owner,
        _key(conversation.id or _place(file, conversation, openings)),
        conversation,
        list(chain(messages)),
        setup,
        importer.actor,
        conversation.title or _title(file, conversation, alone=alone),
        importer.parent,
        columns,
        live=False,
    )


@transaction.atomic
def _store_all(batch: list[tuple[File, Resent]], importer: Importer) -> list[Imported | Unread]:
    results: list[Imported | Unread] = []
    lock_owner(importer.owner)
    known = keys_in_use(importer.owner, [resent.key for _, resent in batch])
    for file, resent in batch:
        try:
            caught = catch_up(resent) if resent.key in known else begin(resent)
            known.add(resent.key)
            results.append(Imported(caught.session, caught.added))
            _inherit_summary(caught.session, resent)
        except Refused as error:
            place = shorten(resent.title, 60)
            results.append(Unread.of(file, place, str(error), failed=True))
    imported = [result for result in results if isinstance(result, Imported)]
    adopt_children(importer.owner, [each.session for each in imported])
    importer.on_stored(imported)
    return results


@transaction.atomic
def _unpack(archive: Archive, importer: Importer) -> Imported:
    imported = Imported(*unpack(archive, importer.owner))
    importer.on_stored([imported])
    return imported


def _inherit_summary(session: Session, resent: Resent) -> None:
    summary = resent.conversation.summary
    if summary and not session.summaries.filter(text=summary).exists():
        override(session.id, summary, resent.actor, Summary.Source.INHERITED)
        session.refresh_from_db()


def _key(known_by: object) -> str:
    return "import:" + hashlib.sha256(dumps(known_by).encode()).hexdigest()


def _place(file: File, conversation: Conversation, openings: Counter[str]) -> list[object]:
    """Counted among those that open alike, so that mending a record does not move the others."""
    said = [r.message for r in conversation.messages if not r.message.role.instructs]
    opening = list(chain(said[:1]))
    openings["".join(opening)] += 1
    return [file.name, openings["".join(opening)], *opening]


def _title(file: File, conversation: Conversation, *, alone: bool) -> str:
    asked = (r.message for r in conversation.messages if r.message.role is Role.USER)
    opening = next((part.text for message in asked for part in message.parts), "")
    stem = PurePath(file.name).stem
    return stem if alone or not opening else f"{stem}: {shorten(opening, 60)}"
