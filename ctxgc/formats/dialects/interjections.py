"""Where Anthropic takes a system message: after a user's turn or hosted result, before a reply."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxgc.formats.thinking import EMPTY
from ctxgc.formats.values import Json


def is_directive(message: Mapping[str, Any]) -> bool:
    """A system message that only changes settings. It may stand anywhere."""
    return bool(message.get("output_config")) and not message.get("content")


def placed(messages: Iterable[Json]) -> list[Json]:
    """Mends what the layout can't with a marker, which would cut a running hosted call off."""
    sent: list[Json] = []
    waiting: list[Json] = []
    last: Json | None = None  # directives aside
    for message in messages:
        if is_directive(message) and message["role"] == "system":
            sent.append(message)
            continue
        if message["role"] != "user" and waiting and _takes_system_text(last):
            sent += waiting
            last, waiting = waiting[-1], []
        if message["role"] == "system" and not _takes_system_text(last):
            waiting.append(message)
            continue
        if message["role"] == "user" and last and last["role"] == "system":
            sent.append({"role": "assistant", "content": EMPTY})  # the reply had no content
        sent.append(message)
        last = message if last or message["role"] != "system" else None
    end = len(sent)
    if waiting and not _takes_system_text(last):  # a paused turn has to stay last
        end = max((at for at, each in enumerate(sent, 1) if each["role"] == "user"), default=0)
    return [*sent[:end], *waiting, *sent[end:]]


def _takes_system_text(last: Json | None) -> bool:
    if last is None or last["role"] != "assistant":
        return True
    content = last["content"]
    return isinstance(content, list) and str(content[-1].get("type")).endswith("_tool_result")
