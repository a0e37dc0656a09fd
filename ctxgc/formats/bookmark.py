"""Reading only the lines that were added to a JSON Lines file since the last reading."""

import codecs
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO

from ctxgc.formats.archive import Archive
from ctxgc.formats.files import CHUNK_BYTES, MAX_TEXT_BYTES, unreadable
from ctxgc.formats.values import FileRecord, ParsedConversation, Skipped

# A file has only grown if this many bytes at its start, and before the bookmark, are the same.
EDGE_BYTES = 4096

Found = ParsedConversation | Archive | Skipped


class Bookmark:
    """How far a file has been read. It is of no more use after a reading that did not finish."""

    def __init__(self) -> None:
        self.offset = 0
        self.line = 1
        # A log's records so far, because a new line may change how the earlier ones are read.
        # Empty for a file with a whole conversation on each line.
        self.records: list[FileRecord] = []
        # For the importer: how the conversations behind it open, and which sessions they are in.
        self.openings: Counter[str] = Counter()
        self.sessions: set[str] = set()
        self.finished = False
        self._edges = b""

    def is_valid_for(self, stream: IO[bytes]) -> bool:
        grown = stream.seek(0, os.SEEK_END) >= self.offset
        return self.finished and grown and self._edges == self._read_edges(stream)

    def added_bytes(self, stream: IO[bytes], *, growing: bool) -> Iterator[bytes]:
        """In a file that is `growing`, half a last line is left for the next reading."""
        self.finished = False
        try:
            yield from self._whole_lines(stream, growing)
            self._edges = self._read_edges(stream)
        except OSError as error:
            raise unreadable(error) from None

    def _whole_lines(self, stream: IO[bytes], growing: bool) -> Iterator[bytes]:
        stream.seek(self.offset)
        while chunk := stream.read(CHUNK_BYTES):
            chunk += b"" if chunk.endswith(b"\n") else stream.readline(MAX_TEXT_BYTES)
            last = chunk[chunk.rfind(b"\n") + 1 :]
            waits = growing and 0 < len(last) < MAX_TEXT_BYTES and not _is_json(last)
            whole = chunk[: -len(last)] if waits else chunk
            self.offset += len(whole)
            self.line += whole.count(b"\n")
            yield whole
            if waits:
                break

    def resume(
        self, added: Iterator[FileRecord], read: Callable[[Iterator[FileRecord]], Iterator[Found]]
    ) -> Iterator[Found]:
        """Give `read` the records that are still needed, and then the `added` ones."""
        ended, resumable = False, True

        def records() -> Iterator[FileRecord]:
            nonlocal ended
            yield from list(self.records)
            for record in added:
                self.records.append(record)
                yield record
            ended = True

        for found in read(records()):
            if isinstance(found, ParsedConversation) and not ended:  # it needs no later line
                self.records.clear()
                resumable &= found.settled is None
            yield found
        self.finished = ended and resumable

    def _read_edges(self, stream: IO[bytes]) -> bytes:
        length = min(EDGE_BYTES, self.offset)
        stream.seek(0)
        start = stream.read(length)
        stream.seek(self.offset - length)
        return start + stream.read(length)


def is_json_lines(stream: IO[bytes]) -> bool:
    """Whether the file's first line is an object, and a line of its own."""
    stream.seek(0)
    if not stream.read(5).removeprefix(codecs.BOM_UTF8).startswith(b'{"'):
        return False
    return stream.readline(MAX_TEXT_BYTES).endswith((b"}\n", b"}\r\n"))


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
