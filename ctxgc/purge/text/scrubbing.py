"""Replace purged strings in text and JSON, keeping valid JSON valid."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import PURGED_MARK
from ctxgc.formats.media import read_media
from ctxgc.purge.text.encodings import TextRange
from ctxgc.purge.text.finder import StringFinder, merge_ranges
from ctxgc.purge.text.reserved_words import PURGED_NAME_MARK

_NAME_KEYS = ("name", "id", "tool_call_id", "tool_use_id", "call_id", "message.id")
_SIGNATURE_KEYS = ("signature", "encrypted_content", "thoughtSignature", "thought_signature")


def contains_match(value: Any, finder: StringFinder) -> bool:
    return bool(value and finder.traces) and bool(finder.find("\0".join(searchable_texts(value))))


def searchable_texts(value: Any) -> Iterator[str]:
    """Yield every key, string and number in a value, and the joined text of adjacent blocks."""
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            stack += (*value, *value.values())
        elif isinstance(value, list | tuple):
            stack += value
            if len(texts := [text for text in map(_block_text, value) if text]) > 1:
                yield from ("".join(texts), "\n".join(texts))
        elif isinstance(value, int | float):
            yield str(value)


def scrub_text(text: str, finder: StringFinder, mark: str = PURGED_MARK) -> str:
    """Replace each match with `mark`. Text that was valid JSON stays valid."""
    if not (found := finder.find(text)):
        return text
    scrubbed = _replace_ranges(text, found, mark)
    if (value := _parse_json(text)) is None or _parse_json(scrubbed) is not None:
        return scrubbed
    scrubbed = json.dumps(scrub(value, finder), ensure_ascii=False)
    if finder.find(scrubbed):  # it spans the JSON's own punctuation
        keep_keys = isinstance(value, dict) and not contains_match(list(value), finder)
        return json.dumps(dict.fromkeys(map(str, value), PURGED_MARK) if keep_keys else {})
    return scrubbed


def scrub_name(name: str, finder: StringFinder) -> str:
    return scrub_text(name, finder, PURGED_NAME_MARK)


def scrub_consecutive(texts: Sequence[str], finder: StringFinder) -> list[str]:
    """Scrub consecutive texts, where a match may start in one and end in the next."""
    ranges: list[list[TextRange]] = [[] for _ in texts]
    for separator in ("", "\n") if len(texts) > 1 else ():
        found, at = finder.find(separator.join(texts)), 0
        for text_ranges, text in zip(ranges, texts, strict=True) if found else ():
            clipped = ((max(start - at, 0), min(end - at, len(text))) for start, end in found)
            text_ranges += [(start, end) for start, end in clipped if start < end]
            at += len(text) + len(separator)
    return [
        _replace_ranges(text, text_ranges, PURGED_MARK)
        if text_ranges and text_ranges != finder.find(text)
        else scrub_text(text, finder)
        for text, text_ranges in zip(texts, map(merge_ranges, ranges), strict=True)
    ]


def scrub(value: Any, finder: StringFinder) -> Any:
    """Scrub JSON from a provider or an imported file, including its keys and numbers."""
    try:
        return _scrub(value, finder, "") if contains_match(value, finder) else value
    except RecursionError:
        return type(value)()


def scrub_values(value: Any, finder: StringFinder) -> Any:
    """Scrub JSON that ctxgc wrote. Keys and numbers are left alone; text may end in an ellipsis."""
    if isinstance(value, str):
        return _replace_ranges(value, finder.find_with_ellipses(value), PURGED_MARK)
    if isinstance(value, dict):
        return {key: scrub_values(item, finder) for key, item in value.items()}
    return [scrub_values(item, finder) for item in value] if isinstance(value, list) else value


def scrub_envelope(envelope: Any, finder: StringFinder) -> Any:
    """Scrub a file's top-level fields, which may include a shortened title."""
    return scrub_values(scrub(envelope, finder), finder) if finder.traces else envelope


def is_media(block: Any) -> bool:
    """Whether a block is a URL or binary data, which must be removed whole or not at all."""
    media = read_media(block) if isinstance(block, dict) else None
    return bool(media and media.link)


def _scrub(value: Any, finder: StringFinder, key: str) -> Any:
    if isinstance(value, str):
        return scrub_text(value, finder, PURGED_NAME_MARK if key in _NAME_KEYS else PURGED_MARK)
    if isinstance(value, list):
        return _scrub_list(value, finder, key)
    if not isinstance(value, dict):
        return PURGED_MARK if value and finder.find(str(value)) else value
    scrubbed = {scrub_name(k, finder): _scrub(item, finder, k) for k, item in value.items()}
    is_reasoning = value.get("thought") or str(value.get("type")).startswith(("think", "reason"))
    if is_reasoning and scrubbed != value:  # the signature has the same words, encrypted
        return {name: item for name, item in scrubbed.items() if name not in _SIGNATURE_KEYS}
    return scrubbed


def _scrub_list(values: list[Any], finder: StringFinder, key: str) -> list[Any]:
    items = [
        {"type": "text", "text": PURGED_MARK}
        if key in ("", "content") and is_media(item) and contains_match(item, finder)
        else _scrub(item, finder, key)
        for item in values
    ]
    texts = {index: text for index, item in enumerate(values) if (text := _block_text(item))}
    for index, text in zip(texts, scrub_consecutive([*texts.values()], finder), strict=True):
        items[index] = text if isinstance(items[index], str) else {**items[index], "text": text}
    return items


def _block_text(block: Any) -> str | None:
    text = block.get("text") if isinstance(block, dict) else block
    return text if isinstance(text, str) else None


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _replace_ranges(text: str, ranges: list[TextRange], mark: str) -> str:
    starts = [0, *(end for _, end in ranges)]
    ends = [*(start for start, _ in ranges), len(text)]
    return mark.join(text[start:end] for start, end in zip(starts, ends, strict=True))
