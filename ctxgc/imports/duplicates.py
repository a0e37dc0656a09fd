"""Recognising a conversation that has no id, and came in before under another file name."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from django.db.models import QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.models import Ban, Message, Session
from ctxgc.models.token import owner_fields
from ctxgc.sessions.lookups import batches, get_session
from ctxgc.sessions.resending.identity import MAX_CANDIDATES, any_keyed
from ctxgc.sessions.resending.instructions import changed_system_text
from ctxgc.sessions.resending.keys import IMPORT_PREFIX, key_forms, keyed_hash
from ctxgc.sessions.resending.matching import Relation, find
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.setup import Setup


@dataclass(frozen=True, slots=True)
class Duplicate:
    session: Session
    reason: str
    equal: bool = False  # another session would add nothing, or only what was purged
    shorter: bool = False  # the conversation is only the start of the session


class DuplicateFinder:
    """For one file. A session stands for one of its conversations, so two equal ones stay two."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken  # the sessions that the file's conversations have so far
        self._exhausted: set[str] = set()  # hashes whose sessions are all taken
        self._not_continued: set[str] = set()  # hashes that no spare session goes on from

    def find(self, resent: Resent, asked: Setup) -> Duplicate | None:
        """An imported session with the conversation's messages, or fewer or more at the end."""
        if resent.conversation.id or not resent.hashes:
            return None
        own = Session.objects.filter(**owner_fields(resent.owner))
        if own.filter(key__in=key_forms(resent.key)).exists():
            return None
        spare = self._spare_sessions(resent)
        same = [get_session(id) for id in spare.pop(resent.hashes[-1], [])[:MAX_CANDIDATES]]
        if purged := self._purged_original(resent, same):
            reason = f"session {purged.id} has the same messages, less what was purged from it"
            return Duplicate(purged, f"{reason}; not added again", equal=True)
        for session in same:
            if _has_settings(session, resent, asked) and _is_equal(session, resent):
                reason = f"the same conversation is here as session {session.id}; not added again"
                return Duplicate(session, reason, equal=True)
        if same:
            reason = f"session {same[0].id} has the same messages, with other settings or fields"
            return Duplicate(same[0], f"{reason}; both are kept")
        if not resent.replies:  # an opening with no reply is what many conversations share
            return None
        longer = self._longer_sessions(resent)
        for session in longer:
            if _has_settings(session, resent, asked) and _is_start_of(session, resent):
                reason = f"it is the start of session {session.id}; not added again"
                return Duplicate(session, reason, equal=True, shorter=True)
        if longer:
            reason = f"it is the start of session {longer[0].id}, with other settings or fields"
            return Duplicate(longer[0], f"{reason}; both are kept")
        answered = resent.hashes[resent.replies[0] :]
        if start := next((spare[hash][0] for hash in reversed(answered) if hash in spare), None):
            reason = f"it starts with all of session {start}; both are kept"
            return Duplicate(get_session(start), reason)
        return None

    def _longer_sessions(self, resent: Resent) -> list[Session]:
        """Those that are not taken, and go on from the conversation's last message."""
        if (last := resent.hashes[-1]) in self._not_continued:
            return []
        for ids in batches(sorted({id for (id,) in _sessions_with_message(last)} - self.taken)):
            if found := list(_own_imports(resent, ids).order_by("appended")[:MAX_CANDIDATES]):
                return found
        self._not_continued.add(last)
        return []

    def _purged_original(self, resent: Resent, same: list[Session]) -> Session | None:
        """A session that had these messages before a purge, whose bans a new one would lack."""
        ids = {session.id for session in same}
        if any_keyed():
            changed = Message.objects.exclude(keyed_chain="").values_list("session", flat=True)
            ids.update(changed.filter(keyed_chain=keyed_hash(resent.hashes[-1])))
        banned = Ban.objects.filter(session__in=ids - self.taken)
        own = {f"session__{name}": value for name, value in owner_fields(resent.owner).items()}
        ban = banned.filter(session__key__startswith=IMPORT_PREFIX, **own).first()
        return get_session(ban.session_id) if ban and ban.session_id else None

    def _spare_sessions(self, resent: Resent) -> dict[str, list[str]]:
        """Those that are not taken, oldest first, by the hash of their last message."""
        # Only the hash is in the query, or SQLite goes through all the owner's sessions.
        found: dict[str, list[str]] = {}
        for hashes in batches(set(resent.hashes) - self._exhausted - {""}):
            rows = Session.objects.filter(chain__in=hashes).values_list("id", "chain")
            for id, chain in rows:
                found.setdefault(chain, []).extend({id} - self.taken)
        spare: dict[str, list[str]] = {}
        for ids in batches(id for each in found.values() for id in each):
            own = _own_imports(resent, ids)
            for id, chain in own.order_by("appended").values_list("id", "chain"):
                spare.setdefault(chain, []).append(id)
        self._exhausted |= found.keys() - spare.keys()
        return spare


@PreparedQuery
def _sessions_with_message(chain: QueryArgument) -> QuerySet[Message, tuple[str]]:
    return Message.objects.filter(chain=chain).values_list("session")


def _own_imports(resent: Resent, ids: Collection[str]) -> QuerySet[Session]:
    owner = owner_fields(resent.owner)
    return Session.objects.filter(id__in=ids, key__startswith=IMPORT_PREFIX, **owner)


def _has_settings(session: Session, resent: Resent, asked: Setup) -> bool:
    """Someone who asks for other settings wants to compare the two."""
    return (
        asked.policy in (None, session.policy.name)
        and asked.budget in (None, session.budget)
        and asked.model in (None, session.model)
        and resent.parent in (None, session.parent_id)
    )


def _is_equal(session: Session, resent: Resent) -> bool:
    return session.message_count == len(resent.messages) and _is_start_of(session, resent)


def _is_start_of(session: Session, resent: Resent) -> bool:
    """The hashes leave out system text, reasoning and the file's other fields."""
    conversation = resent.conversation
    if session.envelope != conversation.envelope:
        return False
    found = find(replace(resent, key=session.key))
    return bool(
        found
        and (found.relation, found.alignment.session.id) == (Relation.SAME, session.id)
        and all(found.alignment.ids)
        and not changed_system_text(session, resent, found.alignment.ids)
        and not conversation.summary
    )
