"""Search entries: cleaned pieces of a text, small enough that a match never reads a huge part."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctxgc.engine.tokens import replace_surrogates
from ctxgc.engine.values import Kind

ENTRY_CHARS = 4_000
# Entries overlap by this much, so any phrase up to this length is whole in one of them.
OVERLAP_CHARS = 200
# Makes the last two characters of a text each the start of a trigram.
_PADDING = "\n\n"

_BASE64 = re.compile(
    r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+(?:\r?\n|\\n)?)++(?:[A-Za-z0-9+/]*+=+)?"
)
_MIN_BASE64_CHARS = 200
# A quick test before the slow _BASE64 search: is there any word of 60 characters?
_WORD_MASK = bytes(ord(" " if byte <= ord(" ") else "x") for byte in range(256))
_LONG_WORD = b"x" * 60
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*m")
_WORD_END = re.compile(r"\s")


def clean_for_search(text: str) -> str:
    """Make text safe for any database. NUL becomes the symbol ␀, as in the console."""
    return replace_surrogates(text).replace("\x00", "␀")


def split_for_search(text: str, kind: str = Kind.TEXT, name: str = "") -> Iterator[str]:
    """Split into entries. Each has the author's or tool's `name` on a line, and then its text."""
    if kind == Kind.TOOL_CALL:
        with suppress(ValueError, RecursionError):
            text = "\n".join(_argument_lines(json.loads(text)))
    text = _TERMINAL_CODE.sub("", text)
    if _LONG_WORD in text.encode(errors="replace").translate(_WORD_MASK):
        text = _BASE64.sub(_elide_base64, text)
    text = clean_for_search(text)
    name = clean_for_search(" ".join(name[:OVERLAP_CHARS].split()))
    start = 0
    while True:
        end = _next_word_break(text, start + ENTRY_CHARS)
        yield f"{name}\n{text[start:end]}{_PADDING}"
        if end >= len(text):
            return
        start = _next_word_break(text, end - 2 * OVERLAP_CHARS)


def parse_search_entry(entry: str) -> tuple[str, str]:
    name, _, text = entry.removesuffix(_PADDING).partition("\n")
    return name, text


def _next_word_break(text: str, position: int) -> int:
    space = _WORD_END.search(text, position, position + OVERLAP_CHARS)
    return space.start() if space else position


def _argument_lines(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        if key:
            yield f"{key}:"
        for name, item in value.items():
            yield from _argument_lines(item, name)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _argument_lines(item, "" if position else key)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield f"{key}: {text}" if key else text


def _elide_base64(run: re.Match[str]) -> str:
    """Replace base64 with "…". A column of hashes looks similar but has one case, and stays."""
    text = run[0]
    return "…" if len(text) >= _MIN_BASE64_CHARS and text.lower() != text != text.upper() else text
