"""Read the conversations in a file, detecting its format from its content."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ctxgc.errors import BadInput
from ctxgc.formats import archive
from ctxgc.formats.archive import Archive
from ctxgc.formats.dialects.chat_messages import FOREIGN_MESSAGE
from ctxgc.formats.files import decode, join_text
from ctxgc.formats.jsonstream import JsonStream
from ctxgc.formats.registry import UNKNOWN_FORMAT, is_listed_conversation, read_records, read_text
from ctxgc.formats.sources import FileContent, list_input_files, unpack_file
from ctxgc.formats.values import FileRecord, ParsedConversation, Skipped


def read_conversations(
    path: Path, on_skipped: Callable[[str, Skipped], None] | None = None
) -> list[ParsedConversation]:
    """Return every conversation in the file or folder.

    What can't be read goes to `on_skipped`, with its file's name. Without that, it raises BadInput.
    """
    conversations = []
    for source in (each for found in list_input_files(path) for each in unpack_file(*found)):
        file, skipped = source.file, []
        try:
            for found in read_source(source):
                if isinstance(found, ParsedConversation):
                    conversations.append(found)
                elif isinstance(found, Archive):
                    raise BadInput("an archive can only be imported")
                elif not found.harmless:
                    skipped.append(found)
        except BadInput as error:
            if file.where == str(path):
                raise
            skipped += [] if file.optional else [Skipped(error.place, error.cause)]
        for each in skipped:
            if not on_skipped:
                raise BadInput(each.reason, each.place)
            on_skipped(file.where, each)
    if not conversations:
        raise BadInput("it holds no messages")
    return conversations


def read_source(source: FileContent) -> Iterator[ParsedConversation | Archive | Skipped]:
    """Yield what the file holds. If that is only errors, yield nothing and raise BadInput."""
    skipped: list[Skipped] = []
    found_any = bool(source.bookmark and source.bookmark.offset)
    try:
        for found in _read(source, skipped):
            if isinstance(found, Skipped):
                if not (found.harmless and source.file.busy):  # a busy file's counts aren't final
                    skipped.append(found)
                continue
            found_any = True
            yield from skipped
            skipped.clear()
            if not (source.file.busy and isinstance(found, ParsedConversation)):
                yield found
            elif (ready := found.so_far()).messages or ready.summary:
                yield ready
    except BadInput as error:
        if error.cause == UNKNOWN_FORMAT and not any(each.cut for each in skipped):
            raise  # its damaged lines are not why it can't be read
        skipped.append(Skipped(error.place, error.cause, cut=True))
    if not found_any and (errors := [each for each in skipped if not each.harmless]):
        more = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
        more += f"; the file is {UNKNOWN_FORMAT}" * errors[0].reason.endswith(FOREIGN_MESSAGE)
        raise BadInput(errors[0].reason + more, errors[0].place)
    yield from skipped


def _read(
    source: FileContent, skipped: list[Skipped]
) -> Iterator[ParsedConversation | Archive | Skipped]:
    bookmark, growing = source.bookmark, source.file.busy
    resumed = bookmark.line if bookmark and bookmark.offset else None
    stream = JsonStream(decode(source.chunks), resumed, is_listed_conversation)
    if not stream.looks_like_json():
        texts = stream.texts()
        start = next(texts)
        binary = "\x00" in start[:1000] and not start.lstrip().startswith("# ")
        found = None if binary else read_text(join_text(chain([start], texts)))
        if found is None:
            raise BadInput(UNKNOWN_FORMAT)
        yield from found
        return

    def read(records: Iterator[FileRecord]) -> Iterator[ParsedConversation | Archive | Skipped]:
        first = next(records, None)
        if first and archive.detect(first.value):
            yield archive.parse(first, records)
        elif first:
            yield from read_records(chain([first], records))
        elif not (skipped or growing or resumed):
            raise BadInput("it holds no messages")

    records = _good_records(stream.records(growing=growing), skipped)
    yield from bookmark.resume(records, read) if bookmark else read(records)
    if bookmark and stream.ends_early:
        bookmark.finished = False  # the rest of that value may yet be written


def _good_records(
    records: Iterator[FileRecord | Skipped], skipped: list[Skipped]
) -> Iterator[FileRecord]:
    """Yield the good records, and append the damaged ones to `skipped`."""
    for record in records:
        if isinstance(record, FileRecord):
            yield record
        else:
            skipped.append(record)
