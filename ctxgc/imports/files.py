"""Importing files. A conversation that is known already gains only its new messages."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from django.db import transaction
from django.db.models import F, Q

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, Purged, Refused, join_places
from ctxgc.formats.archive import Archive
from ctxgc.formats.bookmark import Bookmark
from ctxgc.formats.conversations import read_source
from ctxgc.formats.hash_chain import chain_hashes, content_hash, identify
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.sources import FileContent, InputFile
from ctxgc.formats.titles import title_from
from ctxgc.formats.values import Json, ParsedConversation, Skipped
from ctxgc.imports.adoption import adopt_children
from ctxgc.imports.archives import unpack
from ctxgc.imports.duplicates import DuplicateFinder
from ctxgc.llm.catalogue import preload
from ctxgc.models import Session, Summary, User
from ctxgc.models.token import UserInProject, owner_fields, project_name_of
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import LONG_CHARS, is_long, size_of
from ctxgc.sessions.bulk_sql import larger_sqlite_cache
from ctxgc.sessions.claims import settle
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.resending.identity import lock_owner, parent_with
from ctxgc.sessions.resending.keys import IMPORT_PREFIX
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.resending.resend import catch_up, screened_title
from ctxgc.sessions.setup import Setup
from ctxgc.summaries.editing import override

# Making a session costs as much as storing this much text.
SESSION_CHARS = 4_000


@dataclass(frozen=True, slots=True)
class Importer:
    """Who imports, and what the sessions are given."""

    owner: User | UserInProject
    actor: Actor
    setup: Setup = field(default_factory=Setup)
    parent: str | None = None
    reconfigures: bool = False  # whether the setup is also for sessions that are here already
    # Called before each commit, so that a report can be stored with what it reports.
    on_stored: Callable[[list["Imported"]], None] = lambda _: None


@dataclass(frozen=True, slots=True)
class Imported:
    session: Session
    added: int
    reconfigured: bool = False  # it was here already, with another policy, budget or model

    @property
    def entry(self) -> Json:
        return {"id": self.session.id, "title": self.session.title, "added": self.added}


@dataclass(frozen=True, slots=True)
class ImportProblem:
    where: str
    reason: str
    failed: bool = False  # a file gave nothing or broke off, or a conversation was not stored
    partial: bool = False  # some of the file's content is missing, though the rest was read
    harmless: bool = False  # only bookkeeping or the like was left out

    @property
    def entry(self) -> Json:
        return {"where": self.where, "reason": self.reason}

    @classmethod
    def of(cls, file: InputFile, place: str, reason: str, **flags: bool) -> "ImportProblem":
        return cls(join_places(file.where, place), reason, **flags)


def import_sources(
    sources: Iterable[FileContent], importer: Importer
) -> Iterator[Imported | ImportProblem]:
    """Each result comes once it is stored."""
    batch: list[tuple[InputFile, Resent, DuplicateFinder]] = []
    chars = 0
    screen = hooks.screen(None, project_name_of(importer.owner))
    for source in sources:
        # A log's conversations come again at each reading, while a list's go on from the last.
        earlier = source.bookmark if source.bookmark and not source.bookmark.records else Bookmark()
        duplicates = DuplicateFinder(earlier.sessions)
        for found in _read(source, importer, earlier.openings):
            if isinstance(found, ImportProblem):  # its reason may quote the file
                where, reason = screen.scrub_label([found.where, found.reason])
                found = replace(found, where=where, reason=reason)
            if not isinstance(found, Resent):
                yield found
                continue
            size = SESSION_CHARS + sum(map(size_of, found.messages))
            # Small conversations share a commit, as far as other writers can be kept waiting.
            if batch and chars + size > LONG_CHARS:
                yield from _store_all(batch, importer)
                batch, chars = [], 0
            batch.append((source.file, found, duplicates))
            if (chars := chars + size) > LONG_CHARS:
                yield from _store_all(batch, importer)
                batch, chars = [], 0
    if batch:
        yield from _store_all(batch, importer)


def _read(
    source: FileContent, importer: Importer, openings: Counter[str]
) -> Iterator[Resent | Imported | ImportProblem]:
    file = source.file
    held: ParsedConversation | None = None  # its title depends on whether another follows
    alone = not openings
    try:
        for found in read_source(source):
            if isinstance(found, Skipped):
                flags = {"partial": not found.harmless, "harmless": found.harmless}
                yield ImportProblem.of(file, found.place, found.reason, failed=found.cut, **flags)
                continue
            if isinstance(found, Archive):
                yield _unpack(found, importer)
                continue
            if held:
                alone = False
                yield _resent(file, held, importer, openings, alone=False)
            held = found
    except Purged as error:
        yield ImportProblem.of(file, "", str(error), failed=True)
    except BadInput as error:
        partial = bool(held) or file.partial
        failed = partial or not file.optional
        yield ImportProblem.of(file, error.place, error.cause, failed=failed, partial=partial)
    if held:
        resent = _resent(file, held, importer, openings, alone=alone)
        if alone and not held.id:
            _follow_opening(file, resent)
        yield resent


def _resent(
    file: InputFile,
    conversation: ParsedConversation,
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
        [identify(message) for message in messages],
        setup,
        importer.actor,
        conversation.title or _title(file, conversation, alone=alone),
        importer.parent,
        columns=columns,
        live=False,
    )


def _store_all(
    batch: list[tuple[InputFile, Resent, DuplicateFinder]], importer: Importer
) -> list[Imported | ImportProblem]:
    for _, resent, _ in batch:
        preload(resent.setup.model or "")
    keys = [resent.key for _, resent, _ in batch]
    for session in Session.objects.filter(claim__isnull=False, key__in=keys).only("id"):
        settle(session.id)
    long = is_long(batch[0][1].messages)  # it is alone, and has transactions of its own
    results = _store(*batch[0], importer) if long else []
    with larger_sqlite_cache(), transaction.atomic():
        lock_owner(importer.owner)
        results = results or [result for each in batch for result in _store(*each, importer)]
        imported = [result for result in results if isinstance(result, Imported)]
        adopt_children(importer.owner, [each.session for each in imported])
        importer.on_stored(imported)
    return results


def _store(
    file: InputFile, resent: Resent, duplicates: DuplicateFinder, importer: Importer
) -> list[Imported | ImportProblem]:
    try:
        if parent := parent_with(resent.owner, resent.columns.get("parent_key")):
            resent = replace(resent, title=screened_title(resent, hooks.screen(parent)))
        duplicate = duplicates.find(resent, importer.setup)
        if duplicate and duplicate.equal:
            imported = Imported(duplicate.session, 0)
        else:
            imported = _catch_up(resent, importer)
            _inherit_summary(imported.session, resent)
    except Purged as error:
        return [ImportProblem.of(file, "", str(error))]  # its title was purged with it
    except Refused as error:
        title = screened_title(resent, hooks.screen(None, project_name_of(resent.owner)))
        return [ImportProblem.of(file, shorten(title, 60), str(error), failed=True)]
    if not (duplicate and duplicate.shorter):  # the whole conversation may be further on
        duplicates.taken.add(imported.session.id)
    if not duplicate:
        return [imported]
    where = hooks.screen(duplicate.session.id).scrub_label(file.where)
    return [imported, ImportProblem(where, duplicate.reason)]


def _catch_up(resent: Resent, importer: Importer) -> Imported:
    """A session that is here already keeps its settings, unless the importer reconfigures it."""
    same_key = Session.objects.filter(**owner_fields(resent.owner), key=resent.key)
    known = list(same_key.only("message_count", "policy", "budget", "model"))
    if known:
        asked = importer.setup if importer.reconfigures else Setup()
        grown = all(len(resent.identities) > session.message_count for session in known)
        model = asked.model or (resent.setup.model if grown and not importer.setup.model else None)
        setup = replace(resent.setup, policy=asked.policy, budget=asked.budget, model=model)
        resent = replace(resent, setup=setup)
    caught = catch_up(resent)
    after = caught.session
    reconfigured = importer.reconfigures and any(
        (before.policy_id, before.budget) != (after.policy_id, after.budget)
        or importer.setup.model not in (None, before.model)
        for before in known
        if before.id == after.id
    )
    return Imported(after, caught.added, reconfigured)


@transaction.atomic
def _unpack(archive: Archive, importer: Importer) -> Imported:
    lock_owner(importer.owner)  # it may adopt several sessions
    imported = Imported(*unpack(archive, importer.owner))
    importer.on_stored([imported])
    return imported


def _inherit_summary(session: Session, resent: Resent) -> None:
    if not resent.conversation.summary:
        return
    summary = hooks.screen(session.id).scrub_label(resent.conversation.summary)
    known = Q(text=summary) | Q(source=Summary.Source.INHERITED, purged=True)
    if not session.summaries.filter(known).exists():
        override(session.id, summary, resent.actor, Summary.Source.INHERITED)
        session.refresh_from_db()


def _key(known_by: object) -> str:
    return IMPORT_PREFIX + hashlib.sha256(dumps(known_by).encode()).hexdigest()


def _place(
    file: InputFile, conversation: ParsedConversation, openings: Counter[str]
) -> list[object]:
    """Counted among those that open alike, so that mending a record does not move the others."""
    said = [r.message for r in conversation.messages if not r.message.role.is_system]
    opening = list(map(content_hash, chain_hashes(said[:1])))
    openings["".join(opening)] += 1
    return [file.name, openings["".join(opening)], *opening]


def _follow_opening(file: InputFile, resent: Resent) -> None:
    """A log that was imported when it held only system text had no opening to be known by."""
    messages = resent.conversation.messages
    if messages and messages[0].message.role.is_system:
        own = Session.objects.filter(**owner_fields(resent.owner))
        if not own.filter(key=resent.key).exists():
            own.filter(key=_key([file.name, 1])).update(key=resent.key, version=F("version") + 1)


def _title(file: InputFile, conversation: ParsedConversation, *, alone: bool) -> str:
    opening = "" if alone else title_from((r.message for r in conversation.messages), 60)
    stem = "/".join((*file.subfolders, PurePath(file.name).stem))
    return f"{stem}: {opening}" if opening else stem
