"""Making a request valid whose signed thinking no longer follows what it was made from."""

from typing import Any

BINDING_BETA = "thinking-binding-controls-2026-08-01"
EMPTY = "[empty]"

_SIGNED = ("thinking", "redacted_thinking")


def unbind(request: dict[str, Any]) -> bool:
    """Changes the request in place, and says whether it now needs the beta header.

    Only two kinds of `thinking` can ask the service to drop what is stale. With any other, or with
    none, under which the newer models think all the same, the blocks have to go.
    """
    thinking = request.get("thinking")
    if isinstance(thinking, dict) and thinking.get("type") in ("enabled", "adaptive"):
        binding = {"prefix_mismatch_behavior": "drop_block"}
        request["thinking"] = {**thinking, "block_binding": binding}
        return True
    for message in request["messages"]:
        if message["role"] == "assistant" and isinstance(message["content"], list):
            kept = [block for block in message["content"] if block.get("type") not in _SIGNED]
            message["content"] = kept or EMPTY
    return False
