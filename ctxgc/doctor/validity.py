"""The rules by which a provider rejects a request, checked apart from the code that keeps them."""

import json
from collections.abc import Iterator

from ctxgc.engine.values import Dialect
from ctxgc.formats.values import Json


def broken_rules(body: Json, dialect: Dialect) -> Iterator[str]:
    messages = body["messages"]
    if not any(message["role"] == "user" for message in messages):
        yield "it has no user message"
    read = _anthropic if dialect is Dialect.ANTHROPIC else _openai
    seen: set[str] = set()
    waiting: set[str] = set()
    for message in messages:
        calls, results = read(message)
        if not waiting.issuperset(results):
            yield "a result has no call"
        waiting.difference_update(results)
        if waiting and message["role"] != "tool":
            yield "a call has no result"
            waiting.clear()
        for id, arguments in calls:
            if not id or id in seen:
                yield "a call has no id of its own"
            if not isinstance(arguments, dict):
                yield f"the arguments of call {id} are not a JSON object"
            seen.add(id)
            waiting.add(id)
    if waiting:
        yield "a call has no result"


def _openai(message: Json) -> tuple[list[tuple[str, object]], list[str]]:
    calls = [(call["id"], _arguments(call)) for call in message.get("tool_calls") or []]
    return calls, [message["tool_call_id"]] if message["role"] == "tool" else []


def _arguments(call: Json) -> object:
    try:
        return json.loads(call["function"]["arguments"]) if "function" in call else call["custom"]
    except ValueError:
        return None


def _anthropic(message: Json) -> tuple[list[tuple[str, object]], list[str]]:
    blocks = message["content"] if isinstance(message["content"], list) else []
    return (
        [(block["id"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
    )
