"""The clean copy of a text that search reads, cut so that no match has to read a huge part."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctxgc.engine.tokens import well_formed
from ctxgc.engine.values import Kind

PASSAGE_CHARS = 4_000
# Passages overlap by this much, so that anything no longer than it is whole in one of them.
OVERLAP_CHARS = 200
# Makes the last two characters of a text each the start of a trigram.
_PADDING = "\n\n"

_BASE64 = re.compile(
    r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+(?:\r?\n|\\n)?)++(?:[A-Za-z0-9+/]*+=+)?"
)
_SHORTEST_BASE64 = 200
# Most texts have no word as long as a line of base64, which is far quicker to see than to search.
_SHAPES = bytes(ord(" " if byte <= ord(" ") else "x") for byte in range(256))
_LONG_WORD = b"x" * 60
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*m")
_WORD_END = re.compile(r"\s")


def clean(text: str) -> str:
    """What any database can store and compare. NUL becomes its picture, as in the console."""
    return well_formed(text).replace("\x00", "␀")


def passages(text: str, kind: str = Kind.TEXT, name: str = "") -> Iterator[str]:
    """Each is a line with the `name` of the author or the tool, and then a stretch of the text."""
    if kind == Kind.TOOL_CALL:
        with suppress(ValueError, RecursionError):
            text = "\n".join(_arguments(json.loads(text)))
    text = _TERMINAL_CODE.sub("", text)
    if _LONG_WORD in text.encode(errors="replace").translate(_SHAPES):
        text = _BASE64.sub(_unless_encoded, text)
    text = clean(text)
    name = clean(" ".join(name[:OVERLAP_CHARS].split()))
    start = 0
    while True:
        end = _between_words(text, start + PASSAGE_CHARS)
        yield f"{name}\n{text[start:end]}{_PADDING}"
        if end >= len(text):
            return
        start = _between_words(text, end - 2 * OVERLAP_CHARS)


def name_and_text(passage: str) -> tuple[str, str]:
    name, _, text = passage.removesuffix(_PADDING).partition("\n")
    return name, text


def _between_words(text: str, place: int) -> int:
    space = _WORD_END.search(text, place, place + OVERLAP_CHARS)
    return space.start() if space else place


def _arguments(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        if key:
            yield f"{key}:"
        for name, item in value.items():
            yield from _arguments(item, name)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _arguments(item, "" if place else key)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield f"{key}: {text}" if key else text


def _unless_encoded(run: re.Match[str]) -> str:
    """A column of hashes looks much like base64, but has only one case."""
    text = run[0]
    return "…" if len(text) >= _SHORTEST_BASE64 and text.lower() != text != text.upper() else text
