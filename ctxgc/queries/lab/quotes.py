"""Load the text of the parts that an experiment's losses refer to."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass

from ctxgc.engine.lab.reading import PartPosition
from ctxgc.engine.prose import part_text
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.models import Part, Subject
from ctxgc.queries.heap import load_messages


@dataclass(frozen=True, slots=True)
class QuotedPart:
    message: int
    role: str
    kind: str
    tool: str
    text: str | None  # None if the session's part has been changed since
    part: int | None = None  # its id in the session


def checksum(text: str) -> int:
    return zlib.crc32(replace_surrogates(text).encode())


def read_quotes(
    subject: Subject, places: Collection[PartPosition]
) -> dict[PartPosition, QuotedPart]:
    """Every stored quote from the messages that contain these places, in order."""
    messages = {place.message for place in places}
    stored = _session_parts(subject.session_id, messages) if subject.session_id else {}
    quoted = {}
    for row in subject.quotes.filter(message__in=messages).order_by("message", "index"):
        place = PartPosition(row.message, row.index)
        part, tool, text = stored.get(place, (None, row.tool, row.text))
        quote = text if checksum(text) == row.checksum else None
        quoted[place] = QuotedPart(row.message, row.role, row.kind, tool, quote, part)
    return quoted


def _session_parts(session_id: str, numbers: set[int]) -> dict[PartPosition, tuple[int, str, str]]:
    parts = Part.objects.filter(message__session=session_id, message__number__in=numbers)
    return {
        PartPosition(message.id, index): (part.id, part.tool, part_text(part))
        for message in load_messages(parts)
        for index, part in enumerate(message.parts)
    }
