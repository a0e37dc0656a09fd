"""Anthropic's messages format."""

import json
from collections.abc import Iterator
from typing import Any

from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.values import Dialect, Message
from ctxgc.formats import request_fields
from ctxgc.formats.blocks import as_blocks, is_compaction
from ctxgc.formats.dialects import anthropic_rendering, chat_messages, validity
from ctxgc.formats.dialects.anthropic_rendering import list_or_empty
from ctxgc.formats.dialects.chat_messages import read_chat_message
from ctxgc.formats.dialects.interface import HeaderPairs, Provider, References
from ctxgc.formats.dialects.replies import ReplyReader, ReplyUsage, merge_delta, token_count
from ctxgc.formats.dialects.rounds import MessagesJoiner
from ctxgc.formats.media import anthropic_image_tokens
from ctxgc.formats.thinking import BINDING_BETA, drop_stale_thinking
from ctxgc.formats.values import Json

DIALECT = Dialect.ANTHROPIC
LABEL = "Anthropic"
PROVIDER = Provider(
    name="anthropic",
    label=LABEL,
    default_url="https://api.anthropic.com",
    proxy_path="/proxy/anthropic",
    models_path="/v1/models",
    stateless_paths=(),
    key_header=lambda key: ("x-api-key", key),
    required_headers={"anthropic-version": "2023-06-01"},
    error_body=lambda error, code: {
        "type": "error",
        "error": error | ({"details": {"error_code": code}} if code == "thread_not_found" else {}),
    },
)
COLLECTED_PATH = "/v1/messages"
COUNTING_PATH = "/v1/messages/count_tokens"
BINDS_REASONING = True

_OWN_BLOCK_TYPES = {
    "tool_use",
    "tool_result",
    "thinking",
    "redacted_thinking",
    "server_tool_use",
}


def detect(body: Json) -> bool:
    messages = [m for m in list_or_empty(body["messages"]) if isinstance(m, dict)]
    if any(m.get("role") in ("tool", "developer") or m.get("tool_calls") for m in messages):
        return False
    tools = [tool for tool in list_or_empty(body.get("tools")) if isinstance(tool, dict)]
    blocks = [b for m in messages for b in list_or_empty(m.get("content")) if isinstance(b, dict)]
    if body.get("system") or any("input_schema" in tool for tool in tools):
        return True
    if any(str(block.get("type")) in _OWN_BLOCK_TYPES or "source" in block for block in blocks):
        return True
    return (
        str(body.get("model")).startswith("claude")
        and "max_tokens" in body
        and not any(m.get("role") == "system" for m in messages)
    )


def references(body: Json) -> References:
    if not isinstance(thread := body.get("thread"), dict):
        return References()
    previous = str(thread.get("previous_message_id") or "")
    return References(keeps_reply=True, reply=previous, resends=thread.get("type") != "create")


def request_messages(body: Json) -> list[Any]:
    raws, system = request_fields.messages_of(body), body.get("system")
    return [{"role": "system", "content": system}, *raws] if system else raws


with_history = request_fields.unchanged
group_items = request_fields.one_message_each
block_kind = chat_messages.block_kind
with_tools = request_fields.with_tools
declared_tools = request_fields.declared_tools
reply_tokens_of = request_fields.reply_tokens_of
render_payload = anthropic_rendering.render_payload
render_messages = anthropic_rendering.render_messages
render_tools = anthropic_rendering.render_tools
request_body = anthropic_rendering.request_body


def read_message(raw: Any) -> Message:
    return read_chat_message(raw, DIALECT, anthropic_image_tokens)


def with_payload(request: Json, payload: Payload) -> Json:
    # The request's own marker and those on its tools count towards the four.
    automatic_cache = bool(request.get("cache_control"))
    rendered = render_payload(payload, request.get("tools") or (), automatic_cache)
    body = {**request, **rendered}
    body.pop("thread", None)  # the provider could not continue it from a payload that changes
    if "system" not in rendered and body.get("system"):
        del body["system"]  # it has been pruned
    return body


def unbind_reasoning(request: Json, headers: HeaderPairs) -> HeaderPairs:
    name, beta = b"anthropic-beta", BINDING_BETA.encode()
    betas = [value for key, value in headers if key == name]
    if not drop_stale_thinking(request) or any(beta in value for value in betas):
        return headers
    return [*(pair for pair in headers if pair[0] != name), (name, b",".join([*betas, beta]))]


def broken_rules(body: Json) -> Iterator[str]:
    messages = body["messages"]
    blocks = [block for message in messages for block in as_blocks(message["content"])]
    if any(is_compaction(block) and block.get("signature") for block in blocks[1:]):
        yield "a signed compaction block is not first"
    if blocks and is_compaction(blocks[0]):  # it stands for the user's messages
        messages = [{"role": "user", "content": ""}, *messages]
    running: set[str] = set()
    yield from validity.broken_rules(messages, lambda m: _calls_and_results(m, running))


def _calls_and_results(message: Json, running: set[str]) -> validity.CallsAndResults:
    """Only a call's first result is listed. `running` has the calls that may get another."""
    blocks, first_results = list_or_empty(message["content"]), []
    for block in (each for each in blocks if each["type"] == "tool_result"):
        if (id := block["tool_use_id"]) not in running:
            first_results.append(id)
        (running.add if block.get("status") == "running" else running.discard)(id)
    calls = [(block["id"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    return calls, first_results


class _AnthropicReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def _read_message(self, body: Json) -> Json:
        return {"content": body["content"]}

    def _read_usage(self, usage: Json) -> ReplyUsage:
        read = token_count(usage, "cache_read_input_tokens")
        written = token_count(usage, "cache_creation_input_tokens")
        sent = token_count(usage, "input_tokens") + read + written
        hour = token_count(usage.get("cache_creation") or {}, "ephemeral_1h_input_tokens")
        output = token_count(usage, "output_tokens")
        return ReplyUsage(sent, read, written, output, min(hour, written))

    def _add_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key != "type"}
                if "citation" in delta:
                    delta = {"citations": [delta["citation"]]}
                merge_delta(self._blocks[event["index"]], delta)
            case "content_block_stop" if event.get("incomplete"):
                del self._blocks[event["index"]]  # the SDK leaves it out of the reply too
            case "message_stop":
                self.ended = self._finished = True

    def _streamed_body(self) -> Json:
        return {"content": [_finish_block(block) for _, block in sorted(self._blocks.items())]}


reply_reader = _AnthropicReplyReader
round_joiner = MessagesJoiner


def _finish_block(block: Json) -> Json:
    finished = {key: value for key, value in block.items() if key != "partial_json"}
    if arguments := block.get("partial_json"):
        try:
            finished["input"] = json.loads(arguments)
        except ValueError:  # cut off by max_tokens
            finished["input"] = {"_raw": arguments}
    return finished
