"""Anthropic accepts a system message only between a user message or hosted result and a reply."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxgc.formats.thinking import EMPTY_TEXT
from ctxgc.formats.values import Json


def is_directive(message: Mapping[str, Any]) -> bool:
    """Whether a system message only changes settings. Such a message is allowed anywhere."""
    return bool(message.get("output_config")) and not message.get("content")


def place_system_messages(messages: Iterable[Json]) -> list[Json]:
    """Delay system messages until allowed. A layout marker would interrupt a hosted call."""
    sent: list[Json] = []
    waiting: list[Json] = []
    last: Json | None = None  # the last message sent that is not a directive
    for message in messages:
        if is_directive(message) and message["role"] == "system":
            sent.append(message)
            continue
        if message["role"] != "user" and waiting and _allows_system_after(last):
            sent += waiting
            last, waiting = waiting[-1], []
        if message["role"] == "system" and not _allows_system_after(last):
            waiting.append(message)
            continue
        if message["role"] == "user" and last and last["role"] == "system":
            sent.append({"role": "assistant", "content": EMPTY_TEXT})  # the reply had no content
        sent.append(message)
        last = message if last or message["role"] != "system" else None
    end = len(sent)
    if waiting and not _allows_system_after(last):  # a paused turn has to stay last
        end = max((at for at, each in enumerate(sent, 1) if each["role"] == "user"), default=0)
    return [*sent[:end], *waiting, *sent[end:]]


def _allows_system_after(last: Json | None) -> bool:
    if last is None or last["role"] != "assistant":
        return True
    content = last["content"]
    return isinstance(content, list) and str(content[-1].get("type")).endswith("_tool_result")
