"""Finding the session that a resent history belongs to."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet

from ctxgc.django_internals.prepared import PreparedQuery
from ctxgc.engine.values import Role
from ctxgc.models import Message, Session, Token
from ctxgc.models.token import Owner, owner_fields
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.resending.keys import hashing_key, key_forms, keyed_hash

MAX_KEY_CHARS = 200
# A client's request usually adds no more than this to what is stored.
USUAL_NEW = 32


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


def closest(
    owner: Owner,
    key: str,
    hashes: Sequence[str],
    *,
    besides: Sequence[str] = (),
    extended: bool = False,
) -> Match | None:
    """Of the owner's sessions with this key, the one that shares the most with this history.

    With `extended`, only one that has nothing more than what it shares.
    """
    sessions = Session.objects.filter(**owner_fields(owner), key__in=key_forms(key))
    sessions = sessions.exclude(id__in=besides) if besides else sessions
    if key and not sessions.exists():
        return None
    stored = _as_stored(sessions, hashes)
    session, chain = _closest(sessions, stored, keyed=bool(key), only_extended=extended)
    if session is None:
        return None
    shared = max((n for n, hash in enumerate(stored, 1) if hash == chain), default=0)
    return Match(session, stored, shared, list(hashes[:shared]) != list(stored[:shared]))


def still_matches(match: Match) -> bool:
    """Locks the session, and says whether its history is as it was when it was matched."""
    session = match.session
    same = Session.objects.filter(
        id=session.id, chain=session.chain, message_count=session.message_count
    )
    return bool(same.select_for_update(no_key=True).values_list("id"))


def has_twin(match: Match) -> bool:
    """Whether another session with the same token and key ends in what this one has added."""
    session = match.session
    added = match.hashes[session.opening : match.shared][-USUAL_NEW:]
    own = Session.objects.filter(id=session.id, token=OuterRef("token"), key=OuterRef("key"))
    return Session.objects.filter(Exists(own), chain__in=added).exclude(id=session.id).exists()


def last_with(session: Session, chain: str) -> int:
    """The message that has this hash or, if system messages follow it, the last of those."""
    if chain:
        return max(session.messages.filter(chain=chain).values_list("number", flat=True), default=0)
    said = session.messages.exclude(role__in=(Role.SYSTEM, Role.DEVELOPER)).order_by("number")
    first = said.values_list("number", flat=True).first()
    return first - 1 if first else session.message_count


def lock_owner(owner: Owner) -> None:
    list(type(owner).objects.select_for_update(no_key=True).filter(id=owner.id).values_list("id"))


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
    brief = ("chain", "message_count", "opening")
    # Where a hash is known it has to lead, or SQLite goes through all the owner's sessions.
    theirs = Exists(sessions.filter(id=OuterRef("id")))
    by_hash = Session.objects.filter(theirs).only(*brief).order_by("-appended")
    sessions = sessions.only(*brief).order_by("-appended")
    messages = Message.objects.filter(session__in=sessions.order_by().values("id"))
    said = list(dict.fromkeys(filter(None, hashes)))  # a system message repeats the one before

    def known(count: int) -> bool:
        return messages.filter(chain=said[count - 1]).exists()

    extended = by_hash.filter(chain__in=said[-USUAL_NEW:]).first()
    least = said.index(extended.chain) + 1 if extended else 0
    if only_extended or (extended and (least == len(said) or not known(least + 1))):
        return extended, extended.chain if extended else ""
    # Chained hashes that match at one message match at all before it.
    if shared := len(said) - bisect_left(range(len(said), least, -1), True, key=known):
        chain = said[shared - 1]
        holders = Message.objects.filter(chain=chain).values("session")
        ended = by_hash.filter(chain=chain).first()
        return ended or by_hash.filter(id__in=holders).first(), chain
    return sessions.first() if keyed else None, ""


def parent_with(owner: Owner, key: object) -> str | None:
    """The session that will adopt a sub-agent with this `parent_key`, if it is here yet."""
    if not key:
        return None
    parents = Session.objects.filter(**owner_fields(owner), key__in=key_forms(str(key)))
    parents = parents.order_by("-appended")
    return parents.values_list("id", flat=True).first()
