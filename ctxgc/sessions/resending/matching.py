"""Whether a history that starts as a session does is that conversation. In doubt, it is not."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ctxgc.engine.values import PURGED_MARK, Kind, Message, Role
from ctxgc.formats.hash_chain import SIGNATURE_PREFIX, THOUGHT_PREFIX
from ctxgc.formats.resent import extras_of_replies, system_messages_by_id
from ctxgc.formats.values import ReceivedMessage
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.identity import Match, has_twin, last_with
from ctxgc.sessions.resending.instructions import stored_system_text
from ctxgc.sessions.setup import Setup, screened_setup, setup_of

# A model does not say this much twice by chance, as it may a greeting.
DISTINCTIVE_CHARS = 200
# A prompt's worked examples are rarely this many.
MAX_EXAMPLES = 10

_DATE = re.compile(
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}T?"
    r"|(?:\d{1,2}\w{0,2} )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.? "
    r"\d{1,4}(?:st|nd|rd|th)?(?:,? \d{4})?)|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?",
    re.IGNORECASE,
)


def has_distinctive_reply(match: Match, messages: Sequence[ReceivedMessage]) -> bool:
    """Whether the client resends something that the model said in this session and nowhere else."""
    replies = _replies(messages, _examples(match), match.shared)
    said = sum(len(part.text) for reply in replies for part in reply.parts)
    if not replies or not (
        said >= DISTINCTIVE_CHARS
        or any(map(_calls, replies))
        or len(extras_of_replies(messages, match.shared)) > MAX_EXAMPLES
    ):
        return False
    # A canned reply may be long, and is then the last message of other sessions too.
    return not has_twin(match) or _same_system_text(match, messages)


def is_probably_same(match: Match, messages: Sequence[ReceivedMessage], setup: Setup) -> bool:
    """For a history with neither a key nor a distinctive reply, as every one is at first."""
    session = match.session
    if not _same_system_text(match, messages):
        return False
    if match.chain == session.chain and match.shared < len(messages):
        return True
    has_bans = session.bans.exists()  # a new session would not keep out what this one does
    if match.purged and has_bans:
        return True
    own = setup_of(session := get_session(session.id))
    same_setup = screened_setup(setup, hooks.screen(session.id)).over(own) == own
    if match.chain == session.chain:
        return same_setup
    after = last_with(session, match.chain) + 1
    retry = match.continues and after == session.last_assistant == session.message_count
    if retry and same_setup and (has_bans or not session.run_count):
        return True
    # It repeats or departs from the session's opening, which is what a stranger would do too.
    replies = _replies(messages, 0, match.shared)
    later = _replies(messages, _examples(match), match.shared)
    return len(later) > 1 or len(replies) > MAX_EXAMPLES or any(map(_calls, replies))


def up_to_other_reply(
    match: Match, messages: Sequence[ReceivedMessage], *, exact_before: int
) -> Match:
    """Ends the match before the first reply whose reasoning or extra fields are not the session's.

    From the place `exact_before` on, the client may have left some out.
    """
    theirs = extras_of_replies(messages, match.shared)
    if not (exact_before or any(theirs.values())):
        return match
    rows = match.session.messages.filter(role=Role.ASSISTANT).order_by("number")
    stored = rows.values_list("extras", "awaits_echo")[: len(theirs)]
    for (place, sent), (ours, awaits_echo) in zip(theirs.items(), stored, strict=False):
        exact = place < exact_before
        if ours is not None and not _agree(sent, set(ours.split()), awaits_echo, exact):
            return replace(match, shared=place)
    return match


def _agree(sent: frozenset[str], ours: set[str], awaits_echo: bool, exact: bool) -> bool:
    if not awaits_echo:
        return sent == ours if exact else sent <= ours
    # A client reshapes a reply when it first sends it back, but does not rewrite its thoughts.
    if any(each.startswith(SIGNATURE_PREFIX) for each in sent - ours):
        return False
    thoughts = {each for each in ours if each.startswith(THOUGHT_PREFIX)}
    return not thoughts or all(each in thoughts for each in sent if each.startswith(THOUGHT_PREFIX))


def _same_system_text(match: Match, messages: Sequence[ReceivedMessage]) -> bool:
    """Apart from dates and times, and from what was purged."""
    ours = [text for text in stored_system_text(match) if text]
    theirs = [
        text
        for id in system_messages_by_id(messages, match.shared)
        if (text := "".join(p.text for p in messages[id - 1].message.parts if p.kind is Kind.TEXT))
    ]
    screen = hooks.screen(match.session.id)
    return len(ours) == len(theirs) and all(
        stored == PURGED_MARK or _undated(stored) == _undated(*screen.scrub_texts([sent]))
        for stored, sent in zip(ours, theirs, strict=True)
    )


def _undated(text: str) -> str:
    return "".join(_DATE.sub("", text).split())


def _examples(match: Match) -> int:
    """How many replies the session opened with. Their places shift as system messages change."""
    session = match.session
    return session.messages.filter(role=Role.ASSISTANT, number__lte=session.opening).count()


def _replies(messages: Sequence[ReceivedMessage], skipped: int, end: int) -> list[Message]:
    """No more than any rule here needs, since reading a message takes time."""
    places = list(extras_of_replies(messages, end))[skipped:]
    return [messages[place].message for place in places[: MAX_EXAMPLES + 1]]


def _calls(reply: Message) -> bool:
    return any(part.kind is Kind.TOOL_CALL for part in reply.parts)
