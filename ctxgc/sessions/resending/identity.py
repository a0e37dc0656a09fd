"""Finding the session that a resent history belongs to."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from django.db.models import Exists, OuterRef, Q, QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, PreparedQuery, QueryArgument
from ctxgc.engine.values import Role
from ctxgc.models import Message, Session, Token
from ctxgc.models.token import Owner, UserInProject, owner_fields
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.resending.keys import hashing_key, key_forms, keyed_hash

MAX_KEY_CHARS = 200
# A client's request usually adds no more than this to what is stored.
USUAL_NEW = 32
# How many sessions with the same hashes are tried, for one with the same system text and extras.
MAX_CANDIDATES = 8
# Starts a key that is an id from a client's own headers.
CLIENT_PREFIX = "client:"
# The columns that matching reads.
_BRIEF = (
    "key",
    "chain",
    "version",
    "claim",
    "opening",
    "order",
    "last_assistant",
    "dropped_count",
    "message_count",
)


@dataclass(frozen=True, slots=True)
class Match:
    """A session, and how much of a history it has."""

    session: Session
    hashes: Sequence[str]  # the history's, as the session would store them
    shared: int  # how many of its messages
    purged: bool = False  # something in those has been purged

    @property
    def chain(self) -> str:
        """The last hash that both have, if any."""
        return self.hashes[self.shared - 1] if self.shared else ""

    @property
    def continues(self) -> bool:
        """Whether one of the two histories is the start of the other, system text aside."""
        return self.chain == self.session.chain or self.shared == len(self.hashes)


def stored_key(key: str) -> str:
    """A caller's key as it is stored: itself, unless no column would take it."""
    if len(key) <= MAX_KEY_CHARS and key.isprintable():
        return key
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def newest_with_key(key: str, token: Token | None = None) -> str | None:
    """A key follows its newest branch."""
    sessions = token.sessions.all() if token else Session.objects.all()
    keyed = (
        sessions.filter(key__in=key_forms(stored_key(key))).exclude(key="").order_by("-appended")
    )
    return keyed.values_list("id", flat=True).first()


def candidates(owner: Owner, key: str) -> tuple[QuerySet[Session], bool]:
    """The sessions that a history may belong to, and whether its key is theirs."""
    own = Session.objects.filter(**owner_fields(owner))
    keyed = own.filter(key__in=key_forms(key))
    if not key or keyed.exists():
        return keyed, bool(key)
    if not key.startswith(CLIENT_PREFIX):
        return own.none(), True
    resumable = Q(key__startswith=CLIENT_PREFIX) & ~Q(relation=Session.Relation.SUBAGENT)
    # A sub-agent may start with a copy of its parent's history, and is still not that session.
    return own.filter(Q(key="") | resumable) if "/" not in key else own.none(), False


def newest(sessions: QuerySet[Session]) -> list[Session]:
    return list(sessions.only(*_BRIEF).order_by("-appended")[:MAX_CANDIDATES])


def holders_of_replies(sessions: QuerySet[Session], handles: Sequence[str]) -> list[Session]:
    """Those that were most recently given one of these replies."""
    own = Exists(sessions.filter(id=OuterRef("session")))
    rows = Message.objects.filter(own, role=Role.ASSISTANT).order_by("-id").values_list("session")
    found = [row for handle in handles for row in rows.filter(handle=handle)[:MAX_CANDIDATES]]
    return newest(Session.objects.filter(id__in=[id for (id,) in found]))


def closest(
    sessions: QuerySet[Session], hashes: Sequence[str], *, keyed: bool, extended: bool
) -> Match | None:
    """The one that shares the longest start with this history. If `keyed`, it need share none.

    With `extended`, only one that has nothing more than what it shares.
    """
    stored = _as_stored(sessions, hashes)
    session, chain = _closest(sessions, stored, keyed=keyed, only_extended=extended)
    if session is None:
        return None
    shared = max((n for n, hash in enumerate(stored, 1) if hash == chain), default=0)
    return Match(session, stored, shared, list(hashes[:shared]) != list(stored[:shared]))


def continued(owner: Owner, key: str, hashes: Sequence[str], replies: list[int]) -> Match | None:
    """The usual turn, found with the least work: one session ends with the last resent reply.

    None if there is any doubt, and `closest` has to decide.
    """
    if not (replies and isinstance(owner, Token)) or any_keyed():
        return None
    chain = hashes[shared := replies[-1]]
    while shared < len(hashes) and hashes[shared] == chain:  # a system message repeats the hash
        shared += 1
    found = _ending_with(chain, owner.id, owner.project_id, key)
    if len(found) != 1 or (shared < len(hashes) and _any_message_with(hashes[shared])):
        return None
    return Match(found[0], hashes, shared)


@PreparedQuery
def _ending_with(
    chain: QueryArgument, token: QueryArgument, project: QueryArgument, key: QueryArgument
) -> QuerySet[Session]:
    own = Session.objects.filter(id=OuterRef("id"), token=token, project=project, key=key)
    return Session.objects.filter(Exists(own), chain=chain).only(*_BRIEF)[:2]


@PreparedQuery
def _any_message_with(chain: QueryArgument) -> QuerySet[Message, tuple[int]]:
    return Message.objects.filter(chain=chain).values_list("id")[:1]


def still_matches(match: Match) -> bool:
    """Locks the session, and says whether it is as it was when it was matched."""
    return bool(_locked_at_version(match.session.id, match.session.version))


@PlannedQuery
def _locked_at_version(id: QueryArgument, version: QueryArgument) -> QuerySet[Session, tuple[str]]:
    same = Session.objects.filter(id=id, version=version)
    return same.select_for_update(no_key=True).values_list("id")


def has_twin(match: Match) -> bool:
    """Whether another session with the same token and key ends in what this one has added."""
    added = match.hashes[match.session.opening : match.shared][-USUAL_NEW:]
    # Always as many values, so that the query is compiled once.
    return bool(added and _twins(match.session.id, *islice(cycle(added), USUAL_NEW)))


@PreparedQuery
def _twins(id: QueryArgument, *hashes: QueryArgument) -> QuerySet[Session, tuple[str]]:
    own = Session.objects.filter(id=id, token=OuterRef("token"), key=OuterRef("key"))
    others = Session.objects.filter(Exists(own), chain__in=hashes).exclude(id=id)
    return others.values_list("id")[:1]


def last_with(session: Session, chain: str) -> int:
    """The message that has this hash or, if system messages follow it, the last of those."""
    if chain:
        return max(session.messages.filter(chain=chain).values_list("number", flat=True), default=0)
    said = session.messages.exclude(role__in=(Role.SYSTEM, Role.DEVELOPER)).order_by("number")
    first = said.values_list("number", flat=True).first()
    return first - 1 if first else session.message_count


def lock_owner(owner: Owner) -> None:
    row = owner.user if isinstance(owner, UserInProject) else owner
    list(type(row).objects.select_for_update(no_key=True).filter(id=row.id).values_list("id"))


@PreparedQuery
def any_keyed() -> QuerySet[Message, tuple[str]]:
    return Message.objects.exclude(keyed_chain="").values_list("keyed_chain")[:1]


def _as_stored(sessions: QuerySet[Session], hashes: Sequence[str]) -> Sequence[str]:
    """Where the history holds something that was purged, the hashes of what is left of it."""
    if not any_keyed():
        return hashes
    key = hashing_key()
    keyed = {keyed_hash(hash, key): hash for hash in hashes if hash}
    rows = Message.objects.filter(Exists(sessions.filter(id=OuterRef("session"))))
    found = rows.exclude(keyed_chain="").values_list("keyed_chain", "chain")
    stored = {
        keyed[theirs]: ours
        for batch in batches(keyed)
        for theirs, ours in found.filter(keyed_chain__in=batch)
    }
    return [stored.get(hash, hash) for hash in hashes]


def _closest(
    sessions: QuerySet[Session], hashes: Sequence[str], *, keyed: bool, only_extended: bool
) -> tuple[Session | None, str]:
    """The session, and the last hash that it shares."""
    # Where a hash is known it has to lead, or SQLite goes through all the owner's sessions.
    theirs = Exists(sessions.filter(id=OuterRef("id")))
    by_hash = Session.objects.filter(theirs).only(*_BRIEF).order_by("-appended")
    messages = Message.objects.filter(session__in=sessions.values("id"))
    said = list(dict.fromkeys(filter(None, hashes)))  # a system message repeats the one before

    def known(count: int) -> bool:
        return messages.filter(chain=said[count - 1]).exists()

    extended = by_hash.filter(chain__in=said[-USUAL_NEW:]).first()
    least = said.index(extended.chain) + 1 if extended else 0
    if only_extended or (extended and (least == len(said) or not known(least + 1))):
        return extended, extended.chain if extended else ""
    # Chained hashes that match at one message match at all before it. After a client has trimmed
    # or revised its history the earlier ones may not be stored, and its replies are sought instead.
    if shared := len(said) - bisect_left(range(len(said), least, -1), True, key=known):
        chain = said[shared - 1]
        holders = Message.objects.filter(chain=chain).values("session")
        return (
            by_hash.filter(chain=chain).first()
            or by_hash.filter(id__in=holders.filter(dropped="")).first()
            or by_hash.filter(id__in=holders).first()
        ), chain
    return next(iter(newest(sessions)), None) if keyed else None, ""


def parent_with(owner: Owner, key: object) -> str | None:
    """The session that a sub-agent with this `parent_key` belongs to, if it is here yet."""
    if not key:
        return None
    parents = Session.objects.filter(**owner_fields(owner), key__in=key_forms(str(key)))
    parents = parents.order_by("-appended")
    return parents.values_list("id", flat=True).first()
