"""Keeping what was purged out of what arrives.

A history is matched by the hashes of what its client sent, so nothing here makes a branch.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, QueryArgument
from ctxgc.engine.code_fences import split_at_fences
from ctxgc.engine.values import Dialect, Kind, Message, Role
from ctxgc.errors import Purged
from ctxgc.formats.archive import ArchiveRow
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.models import Ban, Run, Session, Token
from ctxgc.purge.bans import (
    TRACE_FIELDS,
    archive_digest,
    check_unbanned,
    part_digest,
    screened_key,
    system_digest,
)
from ctxgc.purge.text.finder import StringFinder, StringHashes
from ctxgc.purge.text.messages import (
    StoredMessage,
    erase_parts,
    is_signed,
    scrub_message,
    without_citations,
    without_signatures,
)
from ctxgc.purge.text.requests import screen_body
from ctxgc.purge.text.scrubbing import (
    contains_match,
    scrub,
    scrub_consecutive,
    scrub_name,
    scrub_values,
)
from ctxgc.sessions.resending.keys import hashing_key

SOURCES = (Kind.BLOB, Kind.OPAQUE, Kind.TOOL_RESULT)


class BanScreen:
    """The bans of one session, of its project, and the global ones. Each is read on first use.

    Give the `project` where there is no session yet.
    """

    def __init__(self, session_id: str | None, project: str | None = None) -> None:
        self.session_id, self.project = session_id, project

    @classmethod
    def for_token(cls, token: Token) -> "BanScreen":
        """For a request whose session is not known: the strings banned in any of the token's."""
        screen = cls(None)
        hashes = (StringHashes(*row) for row in _traces_for(token.id, token.project_id))
        screen.strings = StringFinder(hashes, hashing_key())
        return screen

    @cached_property
    def strings(self) -> StringFinder:
        return banned_strings(self.session_id, self.project)

    @cached_property
    def parts(self) -> set[str]:
        bans = Ban.objects.filter(session=self.session_id, kind=Ban.Kind.PART)
        return set(bans.values_list("digest", flat=True))

    @property
    def bans_strings(self) -> bool:
        return bool(self.strings.traces)

    @property
    def bans_parts(self) -> bool:
        return bool(self.parts)

    def bans_system_text(self, message_id: int, block: int) -> bool:
        return system_digest(message_id, block) in self.parts

    def holds(self, value: Any) -> bool:
        return contains_match(value, self.strings)

    def scrub_texts(self, texts: Sequence[str]) -> list[str]:
        return scrub_consecutive(texts, self.strings)

    def scrub_data(self, value: Any) -> Any:
        """For a provider's or a file's JSON."""
        return scrub(value, self.strings)

    def scrub_label(self, value: Any) -> Any:
        """For titles, tags and notes, which may have been shortened in the middle of a string."""
        return scrub_values(value, self.strings) if value and self.bans_strings else value

    def scrub_name(self, name: str) -> str:
        return scrub_name(name, self.strings)

    def scrub_request(
        self, content: bytes, headers: HeaderPairs, dialect: Dialect
    ) -> tuple[bytes, HeaderPairs]:
        return screen_body(content, headers, dialect, self.strings)

    def scrub_key(self, key: str) -> str:
        return screened_key(key, self.strings)

    def scrub_messages(
        self,
        messages: Sequence[ReceivedMessage],
        ids: Sequence[int] = (),
        *,
        parts: bool = False,
        rebound: bool = False,
    ) -> Sequence[ReceivedMessage]:
        """Without banned strings and, if asked, `parts`. A short part is known by its message's id.

        With `rebound`, the caller deals with the signed reasoning that follows a change.
        """
        return _screened(messages, self.strings, self.parts if parts else (), ids, rebound)

    def copy_to(self, child: Session) -> None:
        """What was purged from a session is kept out of its branches and sub-agents too."""
        bans = Ban.objects.filter(session=self.session_id).exclude(purge__bans__session=child)
        if child.relation != Session.Relation.BRANCH and not child.inherited:
            bans = bans.filter(kind=Ban.Kind.STRING)
        rows = bans.values("purge_id", "kind", *TRACE_FIELDS)
        Ban.objects.bulk_create((Ban(session=child, **row) for row in rows), batch_size=100)


def banned_strings(session_id: str | None, project: str | None) -> StringFinder:
    """Those that are banned everywhere, in this project or the session's, and in the session."""
    return StringFinder((StringHashes(*row) for row in _traces(session_id, project)), hashing_key())


@PlannedQuery
def _traces(session_id: QueryArgument, project: QueryArgument) -> QuerySet[Ban, tuple[Any, ...]]:
    its_project = Session.objects.filter(id=session_id).values("project")
    reaches = _holds_in(project) | Q(purge__project__in=its_project)
    everywhere = Q(reaches, kind=Ban.Kind.STRING, session=None)
    bans = Ban.objects.filter(everywhere | Q(kind=Ban.Kind.STRING, session=session_id))
    return bans.values_list(*TRACE_FIELDS)


def _holds_in(project: QueryArgument) -> Q:
    return Q(purge__project=None) | Q(purge__project=project)


@PlannedQuery
def _traces_for(token_id: QueryArgument, project: QueryArgument) -> QuerySet[Ban, tuple[Any, ...]]:
    everywhere = Q(_holds_in(project), session=None)
    bans = Ban.objects.filter(everywhere | Q(session__token=token_id), kind=Ban.Kind.STRING)
    return bans.values_list(*TRACE_FIELDS).distinct()


def _screened(
    messages: Sequence[ReceivedMessage],
    strings: StringFinder,
    parts: Collection[str],
    ids: Sequence[int],
    rebound: bool,
) -> Sequence[ReceivedMessage]:
    if not (strings.traces or parts):
        return messages
    replies = [at for at, each in enumerate(messages) if each.message.role is Role.ASSISTANT]
    passed, changed, lost_source = [], False, False
    for at, received in enumerate(messages):
        message, newest = (
            _split_into_parts(received.message, ids[at] if ids else at + 1),
            [at] == replies[-1:],
        )
        held = before = StoredMessage(message, received.raw, received.source)
        found = enumerate(message.parts if parts else ())
        if places := [n for n, part in found if part_digest(message, part, part.text) in parts]:
            held = erase_parts(held, places, newest=newest)
            lost_source |= any(message.parts[place].kind in SOURCES for place in places)
        if lost_source:
            held = without_citations(held)
        if strings.traces and contains_match(held.contents(), strings):
            held = scrub_message(held, strings, newest=newest)
        if changed and not rebound and is_signed(held.message):
            held = replace(held, message=without_signatures(held.message, newest=newest))
        changed |= held.message != message
        # A reply that has been changed does not wait for its echo, which would change it back.
        same = held == before
        passed.append(
            received if same else ReceivedMessage(held.message, held.raw, False, held.source)
        )
    return passed


def screen_archive(
    project: str, session_id: str, session: Json, rows: Iterator[ArchiveRow]
) -> Iterator[ArchiveRow]:
    """An archive is stored exactly or not at all, so one that would undo a purge is refused."""
    check_unbanned(project, [archive_digest(session_id)])
    purges = Run.objects.filter(
        session=session_id, kind=Run.Kind.PURGE, number__gt=session.get("run_count", 0)
    )
    if Ban.objects.filter(session=session_id, purge__project=project).exists() and purges.exists():
        raise Purged("the archive is from before a purge of its session, and is kept out")
    strings = banned_strings(None, project)

    def checked(row: ArchiveRow) -> ArchiveRow:
        if strings.traces and contains_match(list(row.columns.values()), strings):
            raise Purged("the archive holds a string that was purged, and is kept out")
        return row

    checked(ArchiveRow("session", session))
    return map(checked, rows)


def _split_into_parts(message: Message, id: int) -> Message:
    """Split as it will be stored, so that scrubbing does not change the number of its parts."""
    written = message.role in (Role.USER, Role.ASSISTANT)
    parts = (
        replace(part, text=text)
        for part in message.parts
        for text in (
            split_at_fences(part.text) if written and part.kind is Kind.TEXT else [part.text]
        )
    )
    return replace(message, id=id, parts=tuple(parts))
