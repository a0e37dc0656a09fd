"""Finding the session that a resent history belongs to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet

from ctxgc.engine.bisection import last_true
from ctxgc.engine.values import Role
from ctxgc.models import Message, Session, Token
from ctxgc.models.token import Owner, owning
from ctxgc.queries.lookups import batches
from ctxgc.queries.purge.bans import veiled

LONGEST_KEY = 200
# A client's request usually adds no more than this to what is stored.
USUAL_NEW = 32


@dataclass(frozen=True, slots=True)
class Match:
    session: Session
    chain: str  # the last hash that both have, if any

    def continues(self, hashes: Sequence[str]) -> bool:
        """Whether one of the two histories is the start of the other, system text aside."""
        return self.chain in (self.session.chain, hashes[-1] if hashes else "")


def stored_key(key: str) -> str:
    """A caller's key as it is stored: itself, unless no column would take it."""
    if len(key) <= LONGEST_KEY and key.isprintable():
        return key
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def newest_with_key(key: str, token: Token | None = None) -> str | None:
    """A key follows its newest branch."""
    sessions = token.sessions.all() if token else Session.objects.all()
    keyed = sessions.filter(key__in=_forms(stored_key(key))).exclude(key="").order_by("-appended")
    return keyed.values_list("id", flat=True).first()


def keys_in_use(owner: Owner, keys: Sequence[str]) -> set[str]:
    used = Session.objects.filter(**owning(owner)).values_list("key", flat=True)
    return {key for batch in batches(keys) for key in used.filter(key__in=batch)}


def closest(
    owner: Owner,
    key: str,
    hashes: Sequence[str],
    *,
    lock: bool = False,
    besides: Sequence[str] = (),
) -> Match | None:
    """Of the owner's sessions with this key, the one that shares the most with this history.

    With `lock`, the match holds until the transaction ends.
    """
    while True:
        sessions = Session.objects.filter(**owning(owner), key__in=_forms(key))
        match = _closest(sessions.exclude(id__in=besides), hashes, keyed=bool(key))
        if not (lock and match) or still_matches(match):
            return match


def still_matches(match: Match) -> bool:
    """Locks the session, and says whether its history is as it was when it was matched."""
    session = match.session
    same = Session.objects.filter(
        id=session.id, chain=session.chain, message_count=session.message_count
    )
    return bool(same.select_for_update(no_key=True).values_list("id"))


def last_with(session: Session, chain: str) -> int:
    """The message that has this hash or, if system messages follow it, the last of those."""
    if chain:
        return max(session.messages.filter(chain=chain).values_list("number", flat=True), default=0)
    said = session.messages.exclude(role__in=(Role.SYSTEM, Role.DEVELOPER)).order_by("number")
    first = said.values_list("number", flat=True).first()
    return first - 1 if first else session.message_count


def lock_owner(owner: Owner) -> None:
    list(type(owner).objects.select_for_update(no_key=True).filter(id=owner.id).values_list("id"))


def _forms(key: str) -> list[str]:
    return [key, veiled(key)] if key else [key]


def _closest(sessions: QuerySet[Session], hashes: Sequence[str], *, keyed: bool) -> Match | None:
    brief = ("chain", "message_count", "task_end")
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
    if extended and (least == len(said) or not known(least + 1)):
        return Match(extended, extended.chain)
    # Chained hashes that match at one message match at all before it.
    if shared := last_true(least, len(said), known):
        chain = said[shared - 1]
        holders = Message.objects.filter(chain=chain).values("session")
        session = by_hash.filter(chain=chain).first() or by_hash.filter(id__in=holders).first()
        # Having only an assistant's greeting in common means nothing.
        if session and (keyed or _first_asked(session) in said[:shared]):
            return Match(session, chain)
    newest = sessions.first() if keyed else None
    return Match(newest, "") if newest else None


def _first_asked(session: Session) -> str | None:
    tasks = session.messages.filter(number__lte=session.task_end, task=True).order_by("number")
    return tasks.values_list("chain", flat=True).first()
