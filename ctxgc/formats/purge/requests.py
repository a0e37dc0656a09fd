"""Remove purged strings from a request, keeping it valid for the provider."""

from typing import Any

from ctxgc.formats.jsontext import dumps
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.messages import without_reasoning_that_holds
from ctxgc.formats.purge.originals import blocks_of, without_signed
from ctxgc.formats.purge.scrubbing import holds, scrub
from ctxgc.formats.thinking import EMPTY
from ctxgc.formats.values import Json

# A client resends its history with each turn, so what has been found clean is remembered by hash.
MAX_REMEMBERED = 200_000
_clean_hashes: set[int] = set()


def scrubbed_request(body: Json, finder: Finder) -> Json:
    """Returns `body` itself if it contains no purged string."""
    messages = body["messages"] if isinstance(body.get("messages"), list) else []
    rest = {**body, "messages": []} if messages else body
    changed = [index for index, message in enumerate(messages) if _contains_cached(message, finder)]
    if not changed and not _contains_cached(rest, finder):
        return body
    scrubbed: Json = scrub(rest, finder)
    if messages:
        scrubbed["messages"] = _scrubbed_messages(messages, changed, finder)
    return scrubbed


def has_signed_thinking(body: Json) -> bool:
    """Whether the body has Anthropic messages with signed thinking in them."""
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(map(_is_message, messages)):
        return False
    return any(blocks_of(message) != blocks_of(without_signed(message)) for message in messages)


def _contains_cached(value: Any, finder: Finder) -> bool:
    if (cache_key := hash((finder.traces, dumps(value)))) in _clean_hashes:
        return False
    if holds(value, finder):
        return True
    if len(_clean_hashes) >= MAX_REMEMBERED:
        _clean_hashes.clear()
    _clean_hashes.add(cache_key)
    return False


def _scrubbed_messages(sent: list[Any], changed: list[int], finder: Finder) -> list[Any]:
    messages = list(sent)
    replies = [
        i for i, m in enumerate(sent) if isinstance(m, dict) and m.get("role") == "assistant"
    ]
    for index in changed:
        if index in replies:  # a signature holds the whole reasoning, which may repeat the string
            messages[index] = without_signed(without_reasoning_that_holds(sent[index], finder))
        messages[index] = scrub(messages[index], finder)
    newest = replies[-1] if replies else -1
    if newest in changed and has_signed_thinking({"messages": [sent[newest]]}):
        # The provider requires signed reasoning before the newest calls, so they become text.
        messages[newest:] = map(_with_calls_as_text, messages[newest:])
    return messages


def _with_calls_as_text(message: Any) -> Any:
    if not (_is_message(message) and blocks_of(message)):
        return message
    return {**message, "content": [b for each in message["content"] for b in _as_text(each)]}


def _as_text(block: Json) -> list[Any]:
    if block.get("type") == "tool_use":
        text = f"[Called {block.get('name')}: {dumps(block.get('input'))}]"
        return [{"type": "text", "text": text}]
    if block.get("type") == "tool_result":
        return blocks_of(block) or [{"type": "text", "text": str(block.get("content") or EMPTY)}]
    return [block]


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and {"role", "content"} <= value.keys()
        and all(isinstance(block, dict) for block in blocks_of(value))
    )
