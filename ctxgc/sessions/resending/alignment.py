"""Works out what a client has done to a session's history: added, trimmed, replaced or revised."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.order import sort_key
from ctxgc.engine.values import Kind, Reason, Role, State
from ctxgc.formats.alignment import pair_messages
from ctxgc.formats.hash_chain import UNSEEN, Identity, extras_agree
from ctxgc.models import Message, Part, Session
from ctxgc.sessions.lookups import BATCH_SIZE, batches
from ctxgc.sessions.resending.compaction import reads_as_summary
from ctxgc.sessions.resending.identity import Match
from ctxgc.sessions.resending.instructions import pair_system_text
from ctxgc.sessions.resending.keys import HIDDEN_PREFIX, hashing_key, hidden_digest
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.resending.revisions import Revised, revision_of

# A client that trims its history may keep this many messages from the start.
MAX_KEPT_OPENING = 4


class Stored(NamedTuple):
    """The columns of a message that matching needs."""

    number: int
    role: Role
    digest: str
    handle: str
    extras: str | None
    awaits_echo: bool
    chain: str
    dropped: str


@dataclass(frozen=True)
class Alignment:
    """A history laid over a session. Positions are the history's, and ids the session's."""

    match: Match
    stored: Mapping[int, Stored]  # by id
    ids: Sequence[int | None]  # by position; None for a message that has to be stored
    # By position: the replaced message that a new one is a copy of. Only a system message can be
    # stored out of its place, so any other that is new in the middle takes the rest along.
    copies: Mapping[int, int]
    revised: Mapping[int, Revised]  # by position
    dropped: Mapping[int, Reason]  # by id
    compacted: bool
    recalls: Mapping[int, int]  # for each message of a recall, the reply that it went into

    @property
    def session(self) -> Session:
        return self.match.session

    @cached_property
    def pairs(self) -> dict[int, int]:
        """By position, the id of each message that the session has, but for system messages."""
        kept = {at: id for at, id in enumerate(self.ids) if id and self.stored[id].digest}
        return kept | dict(self.copies)

    @cached_property
    def returning(self) -> list[int]:
        back = {id for id in self.ids if id and self.stored[id].dropped}
        return [*back, *(id for id, reply in self.recalls.items() if reply in back)]

    @property
    def extends(self) -> bool:
        """Whether it has all the session's current messages as they are, system messages aside."""
        dropped = any(self.stored[id].digest for id in self.dropped)
        return not (dropped or self.revised or self.returning)

    @property
    def rewinds(self) -> bool:
        """Whether it is an earlier request again."""
        last = max(filter(None, self.ids), default=0)
        shorter = not self.extends and all(id > last for id in self.dropped)
        return shorter and all(self.ids) and not (self.revised or self.returning)

    @property
    def forks(self) -> bool:
        """Whether it goes back to messages that were dropped, though their successors went on."""
        lost = (self.stored[id] for id, reason in self.dropped.items() if reason is Reason.REPLACED)
        replies = (each for each in lost if each.role == Role.ASSISTANT and each.digest != UNSEEN)
        went_on = any(not each.awaits_echo for each in replies)
        return went_on and any(self.stored[id].dropped for id in self.pairs.values())


def align(match: Match, resent: Resent) -> Alignment:
    session = match.session
    rows = list(map(Stored._make, _current(session.id)))
    said = [at for at, each in enumerate(resent.identities) if each.digest]
    line, pairs = _pair(match, resent, rows, said)
    sought = said if session.dropped_count else ()
    if unknown := [at for at in sought if not _is_known(pairs.get(at), resent.identities[at])]:
        rows += (earlier := _dropped_with(match, resent, unknown))
        line, pairs = _pair(match, resent, rows, said) if earlier else (line, pairs)
    ids: list[int | None] = [None] * len(resent.identities)
    revised, recalls = {}, dict(_recalls(rows))
    last_reply = max(resent.replies, default=-1) if resent.live else -1
    for at in said:
        if (row := pairs.get(at)) is None or not _same_reply(row, resent, at):
            break
        if not _is_equal(match, resent, row, at):
            # What follows the last reply is stored again, since the model has to see it whole.
            joined = row.number in recalls.values()
            if at > last_reply or not (
                revision := revision_of(session, row.number, resent, at, joined)
            ):
                break
            revised[at] = revision
        ids[at] = row.number
    copies = {at: row.number for at, row in pairs.items() if ids[at] is None}
    new = [at for at in said if at not in pairs]
    dropped, compacted = _reasons(session, resent, line, {r.number for r in pairs.values()}, new)
    stored = {row.number: row for row in rows}
    dropped |= {id: Reason.REPLACED for id in copies.values() if not stored[id].dropped}
    system = [row.number for row in rows if not (row.digest or row.dropped)]
    before = dict(_predecessors(sorted(rows, key=_in_order(session)))) if system else {}
    for at, id in pair_system_text(session, resent, {id: before[id] for id in system}, ids).items():
        ids[at] = id
    dropped |= _unless_pinned(session, set(system).difference(ids))
    dropped |= {id: dropped[reply] for id, reply in recalls.items() if reply in dropped}
    return Alignment(match, stored, ids, copies, revised, dropped, compacted, recalls)


@PreparedQuery
def _current(session_id: QueryArgument) -> QuerySet[Message, tuple[Any, ...]]:
    return Message.objects.filter(session=session_id, dropped_run=0).values_list(*Stored._fields)


def _in_order(session: Session) -> Any:
    key = sort_key(session.order)
    return (lambda row: key(row.number)) if session.order else None


def _pair(
    match: Match, resent: Resent, rows: Sequence[Stored], said: Sequence[int]
) -> tuple[list[Stored], dict[int, Stored]]:
    """The stored messages in the client's order, and by position those that it sends."""
    line = sorted(
        (row for row in rows if row.digest not in ("", UNSEEN)), key=_in_order(match.session)
    )
    sent = [resent.identities[at] for at in said]
    if match.purged or any(row.digest.startswith(HIDDEN_PREFIX) for row in line):
        known, by_chain, key = {r.digest for r in line}, {r.chain: r for r in line}, hashing_key()
        for index, at in enumerate(said):
            row = by_chain.get(match.hashes[at])
            digest = row.digest if row else hidden_digest(sent[index].digest, key)
            sent[index] = sent[index]._replace(digest=digest) if digest in known else sent[index]
    pairs = {said[at]: line[index] for at, index in pair_messages(line, sent).items()}
    if resent.answered and (row := pairs.get(last := said[-1])):
        follows = len(said) == 1 or said[-2] in pairs
        if not (follows and row.digest == sent[-1].digest):
            del pairs[last]  # another reply from the provider is no revision
    return line, pairs


def _is_known(row: Stored | None, sent: Identity) -> bool:
    """False for a pair that only their place has made."""
    return row is not None and (row.handle or row.digest) == (sent.handle or sent.digest)


def _is_equal(match: Match, resent: Resent, row: Stored, at: int) -> bool:
    """A message that a purge has changed is still equal to what the client has of it."""
    digest = resent.identities[at].digest
    if row.digest == digest or row.chain == match.hashes[at]:
        return True
    return row.digest == hidden_digest(digest)


def _same_reply(row: Stored, resent: Resent, at: int) -> bool:
    """Whether its reasoning and extra fields are the stored ones. A file must have them all."""
    extras, from_provider = (
        resent.identities[at].extras,
        resent.answered and at == len(resent.hashes) - 1,
    )
    if row.extras is None or from_provider or (resent.live and not extras):
        return True
    stored = set(row.extras.split())
    return extras_agree(extras, stored, provisional=row.awaits_echo, exact=not resent.live)


def _dropped_with(match: Match, resent: Resent, unknown: list[int]) -> list[Stored]:
    """The dropped messages that the client may be sending again, and those dropped with them."""
    unknown = unknown[-BATCH_SIZE:]
    own = Session.objects.filter(id=match.session.id).filter(id=OuterRef("session"))
    runs = Message.objects.filter(Exists(own), dropped_run__gt=0).values_list("dropped_run")
    found = set(runs.filter(chain__in=[match.hashes[at] for at in unknown]))
    if handles := [resent.identities[at].handle for at in set(unknown) & set(resent.replies)]:
        found.update(
            runs.filter(role=Role.ASSISTANT, handle__in=handles).order_by("-id")[:BATCH_SIZE]
        )
    rows = match.session.messages.exclude(digest="").values_list(*Stored._fields)
    return [
        Stored(*row)
        for batch in batches(run for (run,) in found)
        for row in rows.filter(dropped_run__in=batch)
    ]


def _recalls(rows: Sequence[Stored]) -> Iterator[tuple[int, int]]:
    """A recall's messages come before their reply, but for the answers to its own calls."""
    if not any(row.digest == UNSEEN for row in rows):
        return
    reply, waiting = 0, list[int]()
    for row in sorted(rows):
        if row.digest != UNSEEN:
            yield from ((id, row.number) for id in waiting)
            reply, waiting = row.number, []
        elif waiting or row.role == Role.ASSISTANT:
            waiting.append(row.number)
        else:
            yield row.number, reply


def _predecessors(rows: Sequence[Stored]) -> Iterator[tuple[int, int]]:
    """For each message, the last before it that is not a system message, or 0."""
    before = 0
    for row in rows:
        yield row.number, before
        before = row.number if row.digest not in ("", UNSEEN) else before


def _reasons(
    session: Session, resent: Resent, line: list[Stored], paired: set[int], new: list[int]
) -> tuple[dict[int, Reason], bool]:
    """Why each message is no longer sent, and whether a summary has taken the place of some."""
    line = [row for row in line if row.number in paired or not row.dropped]
    reasons: dict[int, Reason] = {}
    kept = seen = 0
    compacted = False
    for is_paired, grouped in groupby(line, lambda row: row.number in paired):
        block = list(grouped)
        seen += len(block)
        if is_paired:
            kept += len(block)
            continue
        ids, opening = [row.number for row in block], kept <= MAX_KEPT_OPENING
        users = [row.number for row in block if row.role == Role.USER and not row.handle]
        if all(row.dropped for row in line[seen:]):  # it was the end, and something takes its place
            compacted |= opening and reads_as_summary(session, resent, ids, new)
            reasons |= dict.fromkeys(ids, Reason.TRIMMED if compacted else Reason.REPLACED)
        elif kept and users == ids and line[seen].awaits_echo:  # a reminder, sent only once
            reasons |= _unless_pinned(session, set(ids))
        else:
            # A person deletes their own words. A program cuts from the start, or cuts output.
            trimmed = opening or _all_have_media(session, users)
            reasons |= dict.fromkeys(ids, Reason.TRIMMED if trimmed else Reason.REPLACED)
            stands_in = bool(new) and any(at > new[0] for at in resent.replies)
            compacted |= opening and stands_in and len(block) > 2
    return reasons, compacted


def _all_have_media(session: Session, ids: list[int]) -> bool:
    media = Part.objects.filter(message=OuterRef("id"), kind=Kind.BLOB)
    plain = session.messages.filter(~Exists(media))
    return not any(plain.filter(number__in=batch).exists() for batch in batches(ids))


def _unless_pinned(session: Session, ids: set[int]) -> dict[int, Reason]:
    """What a program has added and taken away again is replaced, but a pin on it holds."""
    if not ids:
        return {}
    pinned = Part.objects.filter(session=session, state=State.PINNED)
    held = set(pinned.values_list("message__number", flat=True))
    return {id: Reason.TRIMMED if id in held else Reason.REPLACED for id in ids}
