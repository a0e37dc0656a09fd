"""Keep a request valid after a change to the messages that its signed thinking is bound to."""

from typing import Any

from ctxgc.formats.blocks import as_blocks

BINDING_BETA = "thinking-binding-controls-2026-08-01"
EMPTY_TEXT = "[empty]"

_SIGNED = ("thinking", "redacted_thinking")


def drop_stale_thinking(request: dict[str, Any]) -> bool:
    """Change the request in place, and return whether it now needs the beta header.

    With `thinking` enabled or adaptive, the provider can be asked to drop stale blocks. Otherwise
    they are removed here, even with no `thinking` at all, since newer models think regardless.
    """
    thinking = request.get("thinking")
    if isinstance(thinking, dict) and thinking.get("type") in ("enabled", "adaptive"):
        binding = {"prefix_mismatch_behavior": "drop_block"}
        request["thinking"] = {**thinking, "block_binding": binding}
        return True
    for message in request["messages"]:
        if message["role"] == "assistant" and isinstance(message["content"], list):
            kept = [block for block in message["content"] if block.get("type") not in _SIGNED]
            message["content"] = kept or EMPTY_TEXT
    return False


def fill_in_thinking(messages: list[dict[str, Any]]) -> None:
    """Give each reply that has none an empty thinking block, in place. DeepSeek asks for one."""
    for message in (each for each in messages if each["role"] == "assistant"):
        blocks = as_blocks(message["content"])
        if not any(block.get("type") in _SIGNED for block in blocks):
            message["content"] = [{"type": "thinking", "thinking": "", "signature": ""}, *blocks]
