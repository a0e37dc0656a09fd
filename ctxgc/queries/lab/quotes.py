"""Load the text of the parts that an experiment's losses refer to."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass

from ctxgc.engine.lab.reading import Place
from ctxgc.engine.prose import prose
from ctxgc.engine.tokens import well_formed
from ctxgc.models import Part, Subject
from ctxgc.queries.heap import whole_messages


@dataclass(frozen=True, slots=True)
class Quoted:
    message: int
    role: str
    kind: str
    tool: str
    text: str | None  # None if the session's part has been changed since
    part: int | None = None  # its id in the session


def checksum(text: str) -> int:
    return zlib.crc32(well_formed(text).encode())


def read_quotes(subject: Subject, places: Collection[Place]) -> dict[Place, Quoted]:
    """Every stored quote from the messages that contain these places, in order."""
    messages = {place.message for place in places}
    stored = _session_parts(subject.session_id, messages) if subject.session_id else {}
    quoted = {}
    for row in subject.quotes.filter(message__in=messages).order_by("message", "index"):
        place = Place(row.message, row.index)
        part, tool, text = stored.get(place, (None, row.tool, row.text))
        quote = text if checksum(text) == row.checksum else None
        quoted[place] = Quoted(row.message, row.role, row.kind, tool, quote, part)
    return quoted


def _session_parts(session_id: str, numbers: set[int]) -> dict[Place, tuple[int, str, str]]:
    parts = Part.objects.filter(message__session=session_id, message__number__in=numbers)
    return {
        Place(message.id, index): (part.id, part.tool, prose(part))
        for message in whole_messages(parts)
        for index, part in enumerate(message.parts)
    }
