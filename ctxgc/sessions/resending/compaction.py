"""Tells a client's own compaction from an edit of its first message, which drops as much."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ctxgc.engine import values
from ctxgc.engine.compaction_blocks import is_block
from ctxgc.engine.values import Kind, Role
from ctxgc.models import Part, Session
from ctxgc.sessions.resending.request import Resent

# A reply is compared in pieces of this size, since clients cut a summary out of it.
PIECE_CHARS = 100
MAX_PIECES = 200
# Programs announce a summary in their own words, which do not change with the person's language.
_ANNOUNCEMENT = re.compile(
    r"\A\W*summary\W*(?:so far|of|:)|<summary>|continued from a previous conversation"
    r"|(?:is|produced|here's) a summary of|(?:conversation|context|chat|session)[ _]summary"
    r"|summary of (?:\w+ ){0,3}(?:conversation|session|chat|messages|work)|\[[^\]\n]*compacted",
    re.IGNORECASE,
)


def reads_as_summary(
    session: Session, resent: Resent, dropped: Sequence[int], new: Sequence[int]
) -> bool:
    """Whether the messages at the positions `new` stand for the `dropped` ones."""
    if any(map(is_block, _parts_at(resent, new))):
        return True
    if len(dropped) < 4:
        return False
    texts = texts_at(resent, new)
    return announces_summary(texts) or quoted_share(session, texts) >= 0.5


def texts_at(resent: Resent, positions: Iterable[int]) -> list[str]:
    return [part.text for part in _parts_at(resent, positions) if part.kind is Kind.TEXT]


def _parts_at(resent: Resent, positions: Iterable[int]) -> Iterator[values.Part]:
    sent = (at for at in positions if at < len(resent.messages) - resent.answered)
    return (part for at in sent for part in resent.messages[at].message.parts)


def announces_summary(texts: Iterable[str]) -> bool:
    return any(_ANNOUNCEMENT.search(text[:400]) for text in texts)


def quoted_share(session: Session, texts: Sequence[str]) -> float:
    """How much of the session's last reply these texts hold. 0 if it is too short to tell."""
    reply = session.messages.filter(number=session.last_assistant, role=Role.ASSISTANT)
    parts = Part.objects.filter(message__in=reply, kind=Kind.TEXT).order_by("number")
    said, sent = "".join(parts.values_list("text", flat=True)), "\n".join(texts)
    starts = range(0, len(said) - PIECE_CHARS + 1, PIECE_CHARS)[:MAX_PIECES]
    if len(starts) < 2:
        return 0
    return sum(said[start : start + PIECE_CHARS] in sent for start in starts) / len(starts)
