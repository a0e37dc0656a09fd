"""Remove purged strings from a request, keeping it valid for the provider."""

import json
from functools import partial
from typing import Any

from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.chat_messages import without_signed_fields
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.response_items import group_items, type_of, ungroup, without_reasoning
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.limits import check_nesting
from ctxgc.formats.thinking import EMPTY_TEXT
from ctxgc.formats.values import Json
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.messages import without_matching_reasoning
from ctxgc.purge.text.originals import content_blocks, without_signed_thinking
from ctxgc.purge.text.scrubbing import contains_match, scrub, scrub_text

# A client resends its history with each turn, so what has been found clean is remembered by hash.
MAX_CACHED_HASHES = 200_000
_clean_hashes: set[int] = set()


def scrub_request(body: Json, finder: StringFinder) -> Json:
    """Returns `body` itself if it contains no purged string."""
    if isinstance(items := body.get("input"), list) and items and all(map(type_of, items)):
        return _scrubbed_responses_request(body, finder)
    messages = body["messages"] if isinstance(body.get("messages"), list) else []
    rest = {**body, "messages": []} if messages else body
    changed = [index for index, message in enumerate(messages) if _contains_cached(message, finder)]
    if not changed and not _contains_cached(rest, finder):
        return body
    scrubbed: Json = scrub(rest, finder)
    if messages:
        scrubbed["messages"] = _scrubbed_messages(messages, changed, finder)
    return scrubbed


def _scrubbed_responses_request(body: Json, finder: StringFinder) -> Json:
    messages, rest = group_items(body["input"]), {**body, "input": []}
    changed = [index for index, message in enumerate(messages) if _contains_cached(message, finder)]
    if not changed and not _contains_cached(rest, finder):
        return body
    for index in changed:
        message = messages[index]
        if message.get("role") == "assistant":  # its encrypted form has the same words
            blocks = without_reasoning(message["content"], partial(contains_match, finder=finder))
            message = {**message, "content": blocks}
        messages[index] = scrub(message, finder)
    return {**scrub(rest, finder), "input": list(ungroup(messages))}


def has_signed_thinking(body: Json) -> bool:
    """Whether the body has messages with Claude's signed thinking in them."""
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(map(_is_message, messages)):
        return False
    return any(
        without_signed_fields(message) != message
        or content_blocks(message) != content_blocks(without_signed_thinking(message))
        for message in messages
    )


def _contains_cached(value: Any, finder: StringFinder) -> bool:
    if (cache_key := hash((finder.traces, dumps(value)))) in _clean_hashes:
        return False
    if contains_match(value, finder):
        return True
    if len(_clean_hashes) >= MAX_CACHED_HASHES:
        _clean_hashes.clear()
    _clean_hashes.add(cache_key)
    return False


def _scrubbed_messages(sent: list[Any], changed: list[int], finder: StringFinder) -> list[Any]:
    messages = list(sent)
    replies = [
        i for i, m in enumerate(sent) if isinstance(m, dict) and m.get("role") == "assistant"
    ]
    for index in changed:
        if index in replies:  # a signature holds the whole reasoning, which may repeat the string
            messages[index] = without_signed_thinking(
                without_matching_reasoning(sent[index], finder)
            )
        messages[index] = scrub(messages[index], finder)
    newest = replies[-1] if replies else -1
    if newest in changed and has_signed_thinking({"messages": [sent[newest]]}):
        # The provider requires signed reasoning before the newest calls, so they become text.
        messages[newest:] = map(_with_calls_as_text, messages[newest:])
    return messages


def _with_calls_as_text(message: Any) -> Any:
    if not (_is_message(message) and content_blocks(message)):
        return message
    return {**message, "content": [b for each in message["content"] for b in _as_text(each)]}


def _as_text(block: Json) -> list[Any]:
    if block.get("type") == "tool_use":
        text = f"[Called {block.get('name')}: {dumps(block.get('input'))}]"
        return [{"type": "text", "text": text}]
    if block.get("type") == "tool_result":
        return content_blocks(block) or [
            {"type": "text", "text": str(block.get("content") or EMPTY_TEXT)}
        ]
    return [block]


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and {"role", "content"} <= value.keys()
        and all(isinstance(block, dict) for block in content_blocks(value))
    )


def screen_body(
    content: bytes, headers: HeaderPairs, dialect: Dialect, strings: StringFinder
) -> tuple[bytes, HeaderPairs]:
    """A request that holds none of them stays the same, byte for byte."""
    if not strings.traces:
        return content, headers
    if not content.startswith(b"--"):  # an upload, which has no nesting
        check_nesting(content)
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        text = scrub_text(content.decode(errors="surrogateescape"), strings)
        return text.encode(errors="surrogateescape"), headers
    if (scrubbed := scrub_request(body, strings)) is body:
        return content, headers
    # Signed thinking is bound to all that came before it, which has just been changed.
    if has_signed_thinking(scrubbed):
        headers = DIALECTS[dialect].unbind_reasoning(scrubbed, headers)
    return dumps(scrubbed).encode(), headers
