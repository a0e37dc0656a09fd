"""Replacing a string in text and in JSON, so that what was valid stays so."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.formats.media import read_media
from ctxgc.formats.purge.encodings import Stretch
from ctxgc.formats.purge.finder import Finder, joined
from ctxgc.formats.purge.vocabulary import MARK as MARK
from ctxgc.formats.purge.vocabulary import NAME_MARK

_NAMES = ("name", "id", "tool_call_id", "tool_use_id")
_SEALS = ("signature", "encrypted_content", "thoughtSignature", "thought_signature")


def holds(value: Any, finder: Finder) -> bool:
    return bool(value and finder.traces) and bool(finder.find("\0".join(texts_in(value))))


def texts_in(value: Any) -> Iterator[str]:
    """Its keys, strings and numbers, and the text of blocks that follow each other."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting += (*value, *value.values())
        elif isinstance(value, list | tuple):
            waiting += value
            if len(texts := [text for text in map(_said, value) if text]) > 1:
                yield from ("".join(texts), "\n".join(texts))
        elif isinstance(value, int | float):
            yield str(value)


def scrub_text(text: str, finder: Finder, mark: str = MARK) -> str:
    """Text that was JSON stays JSON."""
    if not (found := finder.find(text)):
        return text
    scrubbed = _cut_out(text, found, mark)
    if (value := _parsed(text)) is None or _parsed(scrubbed) is not None:
        return scrubbed
    scrubbed = json.dumps(scrub(value, finder), ensure_ascii=False)
    if finder.find(scrubbed):  # it spans the JSON's own punctuation
        return json.dumps(dict.fromkeys(map(str, value), MARK) if _keeps(value, finder) else {})
    return scrubbed


def scrub_name(name: str, finder: Finder) -> str:
    return scrub_text(name, finder, NAME_MARK)


def scrub_together(texts: Sequence[str], finder: Finder) -> list[str]:
    """For texts that are read one after the other: the string may run from one into the next."""
    stretches: list[list[Stretch]] = [[] for _ in texts]
    for glue in ("", "\n") if len(texts) > 1 else ():
        found, at = finder.find(glue.join(texts)), 0
        for own, text in zip(stretches, texts, strict=True) if found else ():
            clipped = ((max(start - at, 0), min(end - at, len(text))) for start, end in found)
            own += [(start, end) for start, end in clipped if start < end]
            at += len(text) + len(glue)
    return [
        _cut_out(text, own, MARK) if own and own != finder.find(text) else scrub_text(text, finder)
        for text, own in zip(texts, map(joined, stretches), strict=True)
    ]


def scrub(value: Any, finder: Finder) -> Any:
    """A provider's data, or that of an imported file."""
    try:
        return _scrub(value, finder, "") if holds(value, finder) else value
    except RecursionError:
        return type(value)()


def scrub_own(value: Any, finder: Finder) -> Any:
    """Data that ctxgc wrote, whose keys and numbers are its own and whose text may be shortened."""
    if isinstance(value, str):
        return _cut_out(value, finder.find_cut(value), MARK)
    if isinstance(value, dict):
        return {key: scrub_own(item, finder) for key, item in value.items()}
    return [scrub_own(item, finder) for item in value] if isinstance(value, list) else value


def scrub_envelope(envelope: Any, finder: Finder) -> Any:
    """What stood beside a file's messages, which may include a title that was cut short."""
    return scrub_own(scrub(envelope, finder), finder) if finder.traces else envelope


def is_media(block: Any) -> bool:
    """Whether it is a link or bytes, which would be of no use with a piece missing."""
    media = read_media(block) if isinstance(block, dict) else None
    return bool(media and media.link)


def _scrub(value: Any, finder: Finder, key: str) -> Any:
    if isinstance(value, str):
        return scrub_text(value, finder, NAME_MARK if key in _NAMES else MARK)
    if isinstance(value, list):
        return _scrub_list(value, finder, key)
    if not isinstance(value, dict):
        return MARK if value and finder.find(str(value)) else value
    scrubbed = {scrub_name(k, finder): _scrub(item, finder, k) for k, item in value.items()}
    reasons = value.get("thought") or str(value.get("type")).startswith(("think", "reason"))
    if reasons and scrubbed != value:  # a seal holds the same words, encrypted
        return {name: item for name, item in scrubbed.items() if name not in _SEALS}
    return scrubbed


def _scrub_list(values: list[Any], finder: Finder, key: str) -> list[Any]:
    items = [
        {"type": "text", "text": MARK}
        if key in ("", "content") and is_media(item) and holds(item, finder)
        else _scrub(item, finder, key)
        for item in values
    ]
    texts = {place: text for place, item in enumerate(values) if (text := _said(item))}
    for place, text in zip(texts, scrub_together([*texts.values()], finder), strict=True):
        items[place] = text if isinstance(items[place], str) else {**items[place], "text": text}
    return items


def _said(block: Any) -> str | None:
    said = block.get("text") if isinstance(block, dict) else block
    return said if isinstance(said, str) else None


def _keeps(value: Any, finder: Finder) -> bool:
    return isinstance(value, dict) and not holds(list(value), finder)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _cut_out(text: str, stretches: list[Stretch], mark: str) -> str:
    starts = [0, *(end for _, end in stretches)]
    ends = [*(start for start, _ in stretches), len(text)]
    return mark.join(text[start:end] for start, end in zip(starts, ends, strict=True))
