"""Read the top-level fields of a request: its messages, tools and reply limit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ctxgc.engine.policy import MAX_TOKEN_SETTING
from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import json_type_name, sanitize_json
from ctxgc.formats.values import Json

TOOLS_ITEM = "additional_tools"  # of the Responses API


def reply_tokens_of(request: Json) -> int:
    reply = request.get("max_completion_tokens") or request.get("max_tokens")
    if isinstance(reply, str) and re.fullmatch(r"[0-9]{1,12}", reply):
        reply = int(reply)
    return int(reply) if isinstance(reply, int | float) and 0 < reply <= MAX_TOKEN_SETTING else 0


def messages_of(body: Json) -> list[Any]:
    messages = body.get("messages")
    if not isinstance(messages, list) or not messages:
        raise BadInput(
            f'"messages" must be a list with a message in it, not {json_type_name(messages)}'
        )
    return messages


def one_message_each(items: Iterable[Any]) -> list[Any]:
    return list(items)


def is_responses_tool(tool: Json) -> bool:
    """Anthropic's own tools have a date in their type, or are toolsets."""
    others = tool.keys() & {"function", "custom", "input_schema"}
    return "type" in tool and not (
        others or re.search(r"_\d{8}$|_toolset|^tool_search_tool", str(tool["type"]))
    )


def nested_tools(tools: Sequence[Json]) -> Iterator[Json]:
    """With the Responses API's in the shape of chat completions, and without its hosted ones."""
    for tool in tools:
        if not is_responses_tool(tool):
            yield tool
        elif tool["type"] in (TOOLS_ITEM, "namespace") and isinstance(tool.get("tools"), list):
            yield from nested_tools([each for each in tool["tools"] if isinstance(each, dict)])
        elif (type := tool["type"]) in ("function", "custom"):
            keys = ("name", "description", "parameters", "strict")
            yield {"type": type, type: {key: tool[key] for key in keys if tool.get(key)}}


def declared_tools(body: Json) -> list[Json]:
    functions = read_tools(sanitize_json(body.get("functions")))  # OpenAI's older form
    return [
        *read_tools(sanitize_json(body.get("tools"))),
        *({"type": "function", "function": f} for f in functions),
    ]


def with_tools(body: Json, tools: Sequence[Json]) -> Json:
    return {**body, "tools": [*(body.get("tools") or ()), *tools]} if tools else body


def read_tools(tools: Any) -> list[Json]:
    if tools is None:
        return []
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise BadInput(f'"tools" must be a list of objects, not {json_type_name(tools)}')
    return tools


def declared_read_only(tools: Sequence[Json]) -> dict[str, bool]:
    """Map tool names to their MCP `readOnlyHint`, for the tools that have one."""
    found = {}
    for tool in tools:
        inner = tool["function"] if isinstance(tool.get("function"), dict) else tool
        hints = inner.get("annotations") or tool.get("annotations")
        if isinstance(hints, dict) and isinstance(hints.get("readOnlyHint"), bool):
            found[str(inner.get("name"))] = hints["readOnlyHint"]
    return found


def unchanged(body: Json, *_: object) -> Json:
    return body
