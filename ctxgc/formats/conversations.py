"""Read the conversations in a file, detecting its format from its content."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ctxgc.errors import BadInput
from ctxgc.formats import archive
from ctxgc.formats.archive import Archive
from ctxgc.formats.files import decode, whole
from ctxgc.formats.jsonstream import JsonStream
from ctxgc.formats.registry import UNKNOWN, read_records, read_text
from ctxgc.formats.sources import File, Source, sources_in
from ctxgc.formats.values import Conversation, Record, Skipped


def read_conversations(path: Path) -> list[Conversation]:
    """Return every conversation in the file. Raises BadInput at the first damaged record."""
    conversations = []
    for source in sources_in(File(str(path), path.name), path):
        for found in () if source.file.optional else read_source(source):
            if isinstance(found, Conversation):
                conversations.append(found)
            elif isinstance(found, Archive):
                raise BadInput("an archive can only be imported")
            elif not found.harmless:
                raise BadInput(found.reason, found.place)
    if not conversations:
        raise BadInput("it holds no messages")
    return conversations


def read_source(
    source: Source, *, growing: bool = False
) -> Iterator[Conversation | Archive | Skipped]:
    """Yield what the file holds. If that is only errors, yield nothing and raise BadInput."""
    skipped: list[Skipped] = []
    found_any = False
    try:
        for found in _read(JsonStream(decode(source.chunks)), skipped, growing):
            if isinstance(found, Skipped):
                if not (found.harmless and source.file.busy):  # a busy file's counts aren't final
                    skipped.append(found)
                continue
            found_any = True
            yield from skipped
            skipped.clear()
            if not (source.file.busy and isinstance(found, Conversation)):
                yield found
            elif (ready := found.so_far()).messages or ready.summary:
                yield ready
    except BadInput as error:
        skipped.append(Skipped(error.place, error.cause, cut=True))
    if not found_any and (errors := [each for each in skipped if not each.harmless]):
        more = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
        raise BadInput(errors[0].reason + more, errors[0].place)
    yield from skipped


def _read(
    stream: JsonStream, skipped: list[Skipped], growing: bool
) -> Iterator[Conversation | Archive | Skipped]:
    if not stream.holds_json():
        texts = stream.texts()
        start = next(texts)
        binary = "\x00" in start[:1000] and not start.lstrip().startswith("# ")
        found = None if binary else read_text(whole(chain([start], texts)))
        if found is None:
            raise BadInput(UNKNOWN)
        yield from found
        return
    records = _good_records(stream.records(growing=growing), skipped)
    first = next(records, None)
    if first and archive.detect(first.value):
        yield archive.parse(first, records)
    elif first:
        yield from read_records(chain([first], records))
    elif not (skipped or growing):
        raise BadInput("it holds no messages")


def _good_records(records: Iterator[Record | Skipped], skipped: list[Skipped]) -> Iterator[Record]:
    """Yield the good records, and append the damaged ones to `skipped`."""
    for record in records:
        if isinstance(record, Record):
            yield record
        else:
            skipped.append(record)
