"""From a file's bytes to its text, a stretch at a time, however it was saved."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from ctxgc.errors import BadInput

CHUNK_BYTES = 2**20
# Of anything that has to be held whole: a Markdown file, or one record of a JSON file.
MAX_TEXT_BYTES = 512 * 2**20
# Stands for bytes that are not text, so that they cost only the record that holds them.
UNDECODED = "\uffff\ufdef\ufffe\ufdee"
NOT_TEXT = "it holds bytes that are not valid in its encoding"

# A character in UTF-8, or a word of another alphabet in its own code page.
_NOT_WESTERN = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\xc0-\xff]{5}")


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return join_text(decode(iter(lambda: file.read(CHUNK_BYTES), b"")))
    except OSError as error:
        raise unreadable(error) from None


def unreadable(error: OSError) -> BadInput:
    return BadInput((error.strerror or str(error) or "can't be read").lower())


def join_text(texts: Iterable[str]) -> str:
    held, length = [], 0
    for text in texts:
        held.append(text)
        if (length := length + len(text)) > MAX_TEXT_BYTES:
            raise BadInput(f"larger than the limit of {MAX_TEXT_BYTES // 2**20} MB")
    text = "".join(held)
    if (at := text.find(UNDECODED)) >= 0:
        line = text.count("\n", 0, at) + 1
        raise BadInput(NOT_TEXT, f"line {line}")
    return text


def decode(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder(encoding)("ctxgc")
    undecided = encoding == "utf-8"
    for chunk in chain([first], chunks):
        if undecided and not chunk.isascii():
            undecided = False
            if _from_windows(chunk):
                decoder = codecs.getincrementaldecoder("cp1252")("ctxgc")
        yield decoder.decode(chunk)
    yield decoder.decode(b"", final=True)


def _from_windows(chunk: bytes) -> bool:
    """Older editors there save in Windows-1252."""
    text, _ = codecs.utf_8_decode(chunk, "ctxgc", False)
    return UNDECODED in text and not _NOT_WESTERN.search(chunk)


def _keep_or_mark(error: UnicodeError) -> tuple[str | bytes, int]:
    """Halves of characters are kept, as real transcripts hold them."""
    assert isinstance(error, UnicodeDecodeError)
    try:
        return codecs.lookup_error("surrogatepass")(error)
    except UnicodeDecodeError:
        return UNDECODED, error.end


codecs.register_error("ctxgc", _keep_or_mark)
