"""Decides which session a history belongs to. In doubt between two conversations, they are two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice, takewhile

from django.db.models import QuerySet

from ctxgc.engine.values import Kind, Message, Part
from ctxgc.models import Session
from ctxgc.sessions.heap import current_messages, limits_of
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.alignment import Alignment, align
from ctxgc.sessions.resending.compaction import announces_summary, quoted_share, texts_at
from ctxgc.sessions.resending.identity import (
    MAX_CANDIDATES,
    Match,
    candidates,
    closest,
    continued,
    has_twin,
    holders_of_replies,
    last_with,
    newest,
)
from ctxgc.sessions.resending.instructions import same_system_text
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.setup import screened_setup, setup_of

# A model does not say this much twice by chance, as it may a greeting.
DISTINCTIVE_CHARS = 200
# Nor does a provider give out a call id this long twice, as it may "call_1".
DISTINCTIVE_ID_CHARS = 16
# A prompt's worked examples are rarely this many.
MAX_EXAMPLES = 10


class Relation(Enum):
    """What a history is to the session that was found for it."""

    SAME = auto()
    FORK = auto()
    SUBAGENT = auto()  # another agent under the same key
    SIDE_CALL = auto()  # one request under the same key, such as for a title
    SUCCESSOR = auto()  # the conversation itself, where a side call came first


@dataclass(frozen=True, slots=True)
class Found:
    alignment: Alignment
    relation: Relation
    sure: bool  # it has a key, or a distinctive reply
    shared: int = 0  # for a fork, the last message of the shared start


def find(resent: Resent) -> Found | None:
    usual = resent.live and not resent.continues
    if match := usual and continued(resent.owner, resent.key, resent.hashes, resent.replies):
        found = _judge(align(match, resent), resent, bool(resent.key))
        if found and found.relation is Relation.SAME and found.alignment.extends:
            return found
    if resent.continues:
        sessions, keyed = Session.objects.filter(id=resent.continues), True
    else:
        sessions, keyed = candidates(resent.owner, resent.key)
    found = _by_start(resent, sessions, keyed)
    if resent.live and not (found and found.relation is Relation.SAME and found.alignment.extends):
        found = _by_reply(resent, sessions, keyed, found)
        if keyed and found and _shares_nothing(found.alignment, resent):
            return _by_key_alone(resent, sessions, found)
        found = found or _by_summary(resent, sessions)
    if found and resent.key and not keyed:
        return _under_new_id(found)
    return found


def _by_start(resent: Resent, sessions: QuerySet[Session], keyed: bool) -> Found | None:
    """The session that the history continues or, failing that, the one that it departs from."""
    tried: list[str] = []
    departed, extended = None, False
    while len(tried) < MAX_CANDIDATES:
        others = sessions.exclude(id__in=tried) if tried else sessions
        if (match := closest(others, resent.hashes, keyed=keyed, extended=extended)) is None:
            break
        found = _judge(align(match, resent), resent, keyed)
        if found is None:
            extended = True  # among strangers, only a session that ends here can be its own
        elif found.alignment.extends and found.relation is Relation.SAME:
            return found
        elif not match.continues or (resent.live and not found.alignment.copies):
            return departed or found
        else:  # the text is the same, but another session may have the same reasoning too
            departed = departed or found
        tried.append(match.session.id)
    return departed


def _by_reply(
    resent: Resent, sessions: QuerySet[Session], keyed: bool, found: Found | None
) -> Found | None:
    """A client that trims or revises its history is known by the last replies that it resends."""
    match = found.alignment.match if found else None
    replies = [at for at in resent.replies[-2:] if at >= (match.shared if match else 0)]
    rivals = [found] if found and found.sure else []
    for session in holders_of_replies(sessions, [resent.identities[at].handle for at in replies]):
        if not (match and match.session.id == session.id):
            alignment = align(Match(session, resent.hashes, 0), resent)
            rivals += [each for each in [_judge(alignment, resent, keyed)] if each and each.sure]
    rivals.sort(key=_likeness, reverse=True)
    if not keyed and rivals[1:] and _likeness(rivals[0]) == _likeness(rivals[1]):
        return None
    return rivals[0] if rivals else found


def _likeness(found: Found) -> tuple[int, int]:
    alignment = found.alignment
    equal = len(alignment.pairs) - len(alignment.revised)
    return equal, -sum(bool(alignment.stored[id].dropped) for id in alignment.pairs.values())


def _by_summary(resent: Resent, sessions: QuerySet[Session]) -> Found | None:
    """After its own compaction, a client with no key resends nothing but the summary."""
    opening = range(resent.replies[0] if resent.replies else len(resent.identities))
    if announces_summary(texts := texts_at(resent, opening[:MAX_EXAMPLES])):
        for session in newest(sessions):
            if quoted_share(session, texts) >= 0.25 and _same_instructions(session, resent):
                alignment = align(Match(session, resent.hashes, 0), resent)
                if alignment.compacted:
                    return Found(alignment, Relation.SAME, sure=True)
    return None


def _shares_nothing(alignment: Alignment, resent: Resent) -> bool:
    dropped = all(alignment.stored[id].dropped for id in alignment.pairs.values())
    return not alignment.pairs or (dropped and not resent.replies)


def _by_key_alone(resent: Resent, sessions: QuerySet[Session], found: Found) -> Found:
    """For a history that has no message of any session with its key."""
    tools = list(resent.setup.tools or ())
    rows = [get_session(session.id) for session in newest(sessions)]
    for session in rows:
        same_agent = (tools and tools == session.tools) or (
            bool(tools) == bool(session.tools) and _same_instructions(session, resent)
        )
        if same_agent or not session.message_count:
            alignment = align(Match(session, resent.hashes, 0), resent)
            return Found(alignment, Relation.SAME, sure=True)
    main = next((s for s in rows if s.relation != Session.Relation.SUBAGENT), rows[0])
    size = sum(map(len, texts_at(resent, range(len(resent.identities)))))
    if not (tools or resent.replies) and size < 2 * limits_of(main).budget:
        relation = Relation.SIDE_CALL
    elif main.tools or current_messages(main).filter(number__gt=main.opening + 1).exists():
        relation = Relation.SUBAGENT
    else:
        relation = Relation.SUCCESSOR
    return Found(align(Match(main, resent.hashes, 0), resent), relation, sure=True)


def _under_new_id(found: Found) -> Found | None:
    """A client that resumes a conversation may give it a new id, or may have had none before."""
    alignment = found.alignment
    if not (found.sure or (alignment.extends and not alignment.session.key)):
        return None
    if found.relation is Relation.SAME and any(
        not alignment.stored[id].awaits_echo for id in alignment.dropped
    ):
        return replace(found, relation=Relation.FORK, shared=_last_kept(alignment))
    return found


def _judge(alignment: Alignment, resent: Resent, keyed: bool) -> Found | None:
    """None if the history may be a stranger's."""
    if resent.live and (keyed or _has_distinctive_reply(alignment, resent)):
        if alignment.forks:
            return Found(alignment, Relation.FORK, sure=True, shared=_last_kept(alignment))
        return Found(alignment, Relation.SAME, sure=True)
    shared = _equal_start(alignment, resent)
    if not (keyed or _is_probably_same(alignment, resent, shared)):
        return None
    if resent.live:
        same = alignment.extends or alignment.rewinds
        same = same and all(at < shared for at in alignment.pairs)
        last = max(filter(None, alignment.ids[:shared]), default=0)
    else:  # a file has to export as it is, with its system messages in their places
        last = len(list(takewhile(lambda pair: pair[0] == pair[1], enumerate(alignment.ids, 1))))
        same = last in (len(alignment.ids), alignment.session.message_count)
    return Found(alignment, Relation.SAME if same else Relation.FORK, keyed, last)


def _last_kept(alignment: Alignment) -> int:
    """The last message before the two lines part."""
    kept = (alignment.stored[id] for id in alignment.pairs.values() if id not in alignment.dropped)
    return max((row.number for row in kept if row.dropped != "replaced"), default=0)


def _equal_start(alignment: Alignment, resent: Resent) -> int:
    """How many messages are the same from the start. An opening must have the same extras too."""
    for at, sent in enumerate(resent.identities[: alignment.match.shared]):
        if sent.digest:
            row = alignment.stored.get(alignment.ids[at] or 0)
            if row is None or row.dropped or at in alignment.revised:
                return at
            example = row.number <= alignment.session.opening and row.extras is not None
            if example and sent.extras != set((row.extras or "").split()):
                return at
    return alignment.match.shared


def _has_distinctive_reply(alignment: Alignment, resent: Resent) -> bool:
    """Whether the client resends something that the model said in this session and nowhere else."""
    match, pairs = alignment.match, alignment.pairs
    opening = match.session.opening

    def evidence(*, own: bool) -> list[int]:
        replies = (at for at in resent.replies if (pairs.get(at, 0) > opening) == own)
        found = (at for at in replies if _is_evidence(alignment, resent, pairs, at))
        return list(islice(found, MAX_EXAMPLES + 1))

    if not (own := evidence(own=True)):
        return False

    def parts() -> Iterator[Part]:
        return (part for at in own for part in resent.messages[at].message.parts)

    calls = (part.call_id for part in parts() if part.kind is Kind.TOOL_CALL)
    if not (
        len(own) + len(evidence(own=False)) > MAX_EXAMPLES
        or any(part.kind is Kind.TOOL_CALL for part in parts())
        or sum(len(part.text) for part in parts()) >= DISTINCTIVE_CHARS
    ):
        return False
    if own[0] >= match.shared:  # the histories start differently
        unique = any(len(id) >= DISTINCTIVE_ID_CHARS for id in calls)
        return unique or _same_instructions(match.session, resent)
    # A canned reply may be long, and is then the last message of other sessions too.
    return not has_twin(match) or _same_start_of_system_text(match, resent, match.shared)


def _is_evidence(alignment: Alignment, resent: Resent, pairs: dict[int, int], at: int) -> bool:
    """A reply counts only with its reasoning, and in answer to the same message."""
    if (id := pairs.get(at)) is None or (at in alignment.copies and at < alignment.match.shared):
        return False
    asked = next((n for n in range(at - 1, -1, -1) if resent.identities[n].digest), None)
    row = alignment.stored[id]
    unchanged = at < alignment.match.shared or row.digest == resent.identities[at].digest
    return (asked is None or asked in pairs) and (unchanged or row.awaits_echo)


def _is_probably_same(alignment: Alignment, resent: Resent, shared: int) -> bool:
    """For a history with neither a key nor a distinctive reply, as every one is at first."""
    match = replace(alignment.match, shared=shared)
    session = match.session
    if not (match.chain and _same_start_of_system_text(match, resent, shared)):
        return False
    if match.chain == session.chain and shared < len(resent.hashes):
        return True
    has_bans = session.bans.exists()  # a new session would not keep out what this one does
    if match.purged and has_bans:
        return True
    own = setup_of(session := get_session(session.id))
    same_setup = screened_setup(resent.setup, hooks.screen(session.id)).over(own) == own
    if match.chain == session.chain:
        return same_setup
    after = last_with(session, match.chain) + 1
    retry = match.continues and after == session.last_assistant == session.message_count
    if retry and same_setup and (has_bans or not session.run_count):
        return True
    # It repeats or departs from the session's opening, which is what a stranger would do too.
    replies = [at for at in resent.replies if at < shared]
    later = [at for at in replies if (alignment.ids[at] or 0) > session.opening]
    if len(later) > 1 or len(replies) > MAX_EXAMPLES:
        return True
    return any(_has_calls(resent.messages[at].message) for at in replies)


def _has_calls(reply: Message) -> bool:
    return any(part.kind is Kind.TOOL_CALL for part in reply.parts)


def _same_start_of_system_text(match: Match, resent: Resent, shared: int) -> bool:
    return same_system_text(match.session, resent, last_with(match.session, match.chain), shared)


def _same_instructions(session: Session, resent: Resent) -> bool:
    """Whether the system text before the first other message is the same."""
    leading = len(list(takewhile(lambda each: each.role.is_system, resent.identities)))
    return same_system_text(session, resent, last_with(session, ""), leading)
