"""OpenAI's Responses API."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctxgc.engine.layout.payload import Payload
from ctxgc.errors import BadInput
from ctxgc.formats import request_fields
from ctxgc.formats.dialects import (
    openai,
    response_input,
    response_items,
    response_parts,
    response_rendering,
    validity,
)
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.replies import Reply, ReplyReader, ReplyUsage, token_count
from ctxgc.formats.dialects.response_input import input_items, referenced_id, tool_items
from ctxgc.formats.dialects.response_items import (
    INSTRUCTIONS,
    blocks_of,
    is_client_call,
    type_of,
    ungroup,
    without_reasoning,
)
from ctxgc.formats.dialects.response_rounds import ResponsesJoiner
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.request_fields import TOOLS_ITEM
from ctxgc.formats.values import Json

LABEL = "OpenAI Responses"
PROVIDER = openai.PROVIDER
COLLECTED_PATH = "/responses"
COUNTING_PATH = "/responses/input_tokens"
BINDS_REASONING = False

references = response_input.references
with_history = response_input.with_history
block_kind = response_items.block_kind
group_items = response_items.group_items
read_message = response_parts.read_message
render_messages = response_rendering.render_messages


def request_messages(body: Json) -> list[Any]:
    for key in ("previous_response_id", "conversation"):
        if body.get(key):
            raise BadInput(f'only the provider has the history that "{key}" names')
    items, instructions = input_items(body), body.get("instructions")
    if any(map(referenced_id, items)):
        raise BadInput("only the provider has the items that it refers to by id")
    messages = group_items(items[len(tool_items(items)) : len(items) - len(_trigger(items))])
    if not messages:
        raise BadInput('"input" has no message in it')
    leading = {"role": "system", "type": INSTRUCTIONS, "content": instructions}
    return [leading, *messages] if instructions else messages


def declared_tools(body: Json) -> list[Json]:
    """Without the id of Codex's item, which is new after each of its compactions."""
    items = sanitize_json(tool_items(input_items(body)))
    without_ids = [{key: item[key] for key in item if key != "id"} for item in items]
    return [*without_ids, *request_fields.declared_tools(body)]


def _trigger(items: list[Any]) -> list[Any]:
    """A request for a compaction has to come last, and is no part of the history."""
    return [item for item in items[-1:] if type_of(item) == "compaction_trigger"]


def reply_tokens_of(request: Json) -> int:
    return request_fields.reply_tokens_of({"max_tokens": request.get("max_output_tokens")})


def request_body(messages: list[Json]) -> Json:
    if messages and messages[0].get("type") == INSTRUCTIONS:
        return {"instructions": messages[0]["content"], "input": list(ungroup(messages[1:]))}
    return {"input": list(ungroup(messages))}


def render_payload(payload: Payload, tools: Sequence[Json]) -> Json:
    return with_tools(request_body(render_messages(payload.entries)), render_tools(tools))


def with_payload(request: Json, payload: Payload) -> Json:
    messages, items = render_messages(payload.entries), input_items(request)
    if request.get("store") is False:
        for reply in (message for message in messages if message["role"] == "assistant"):
            reply["content"] = without_reasoning(reply["content"], _is_held_by_provider)
    rendered = request_body(messages)
    rendered["input"] = [*tool_items(items), *rendered["input"], *_trigger(items)]
    body = {**request, **rendered}
    if "instructions" not in rendered and body.get("instructions"):
        del body["instructions"]  # they have been pruned
    return {**body, "input": request["input"]} if body["input"] == items else body


def _is_held_by_provider(reasoning: Json) -> bool:
    """Open models give their reasoning as `content`."""
    return not (reasoning.get("encrypted_content") or reasoning.get("content"))


def unbind_reasoning(request: Json, headers: HeaderPairs) -> HeaderPairs:
    return headers


def with_tools(body: Json, tools: Sequence[Json]) -> Json:
    """They go where the request has its own."""
    items = [tool for tool in tools if type_of(tool) == TOOLS_ITEM]
    others = [tool for tool in tools if type_of(tool) != TOOLS_ITEM]
    if others and not body.get("tools") and tool_items(input_items(body)):
        first, *rest = body["input"]
        body = {**body, "input": [{**first, "tools": [*first["tools"], *others]}, *rest]}
    else:
        body = request_fields.with_tools(body, others)
    return {**body, "input": [*items, *input_items(body)]} if items else body


def render_tools(tools: Sequence[Json]) -> list[Json]:
    """Anthropic's hosted tools have no equivalent, and are left out."""
    rendered = []
    for tool in tools:
        if request_fields.is_responses_tool(tool):
            rendered.append(tool)
            continue
        for nested in openai.render_tools([tool]):
            type = "function" if "function" in nested else "custom"
            # Here a function is strict unless it says otherwise.
            default = {"strict": False} if type == "function" else {}
            if isinstance(declared := nested[type], dict):
                rendered.append({"type": type, **default, **_with_flat_grammar(declared)})
    return rendered


def _with_flat_grammar(tool: Json) -> Json:
    format = tool.get("format")
    if isinstance(format, dict) and isinstance(format.get("grammar"), dict):
        return {**tool, "format": {"type": "grammar", **format["grammar"]}}
    return tool


def broken_rules(body: Json) -> Iterator[str]:
    return validity.broken_rules(group_items(body["input"]), _calls_and_results)


def _calls_and_results(message: Json) -> validity.CallsAndResults:
    if message["role"] == "tool":
        return [], [message.get("call_id") or message["id"]]
    blocks = message["content"] if message["role"] == "assistant" else []
    return [(b["call_id"], _arguments(b)) for b in blocks if is_client_call(b)], []


def _arguments(call: Json) -> object:
    try:
        return json.loads(call["arguments"]) if call["type"] == "function_call" else call
    except ValueError:
        return None


class _ResponsesReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._response: Json = {}

    def read_response(self, body: Json) -> Reply:
        """A compaction, or a response that runs in the background, has no message."""
        reply = super().read_response(body)
        finished = body.get("status") not in ("queued", "in_progress", "cancelled")
        if finished and reply.message and reply.message["content"]:
            return replace(reply, first_item=str(body["output"][0].get("id") or ""))
        return replace(reply, message=None)

    def _read_message(self, body: Json) -> Json:
        # A compaction is recorded as system text, when the client sends it.
        items = (item for item in body["output"] if type_of(item) != "compaction")
        return {"content": [block for item in items for block in blocks_of(item)]}

    def _read_usage(self, usage: Json) -> ReplyUsage:
        details = usage.get("input_tokens_details") or {}
        cached = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
        output = token_count(usage, "output_tokens")
        return ReplyUsage(token_count(usage, "input_tokens"), *cached, output)

    def _add_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as type:
                self._response = event["response"]
                self._usage = self._response.get("usage") or {}
                self.ended = self._finished = True
                self._failed |= type == "response.failed"

    def _streamed_body(self) -> Json:
        # Some servers leave the items out of the last event.
        return {**self._response, "output": self._response.get("output") or self._items}


reply_reader = _ResponsesReplyReader
round_joiner = ResponsesJoiner
