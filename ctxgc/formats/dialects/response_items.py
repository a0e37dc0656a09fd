"""Group the Responses API's items into messages that have a role and content, and back again.

- A client's message stays as it is.
- Consecutive items of the model are the blocks of one assistant message. Its text blocks carry
  the fields of their own item, such as `message.phase`.
- A call's output is a tool message.
- Any other item is the one block of a message of type `item`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ctxgc.engine.values import Kind
from ctxgc.formats.values import Json

INSTRUCTIONS, WRAPPER = "instructions", "item"  # types of message that the protocol does not have
MESSAGE_PREFIX = "message."
CONTINUES = "continues"  # on a block that is not the first of its item

# As system text, these are never collected. A compaction is all that is left of its history.
_WRAPPER_ROLES = {
    "additional_tools": "developer",
    "configuration_update": "developer",
    "compaction": "developer",
    "compaction_trigger": "user",
    "item_reference": "user",
    "mcp_approval_response": "user",
}
_HOSTED_TYPES = ("clock_call", "clock_call_output", "program_output")


def type_of(item: Any) -> str:
    if not isinstance(item, dict):
        return ""
    return str(item.get("type") or ("message" if "role" in item else ""))


def is_client_call(item: Any) -> bool:
    """Whether it is a call that the client has to answer."""
    type = type_of(item)
    if type in ("function_call", "custom_tool_call"):
        return True
    return type.endswith("_call") and bool(item.get("call_id")) and not _is_hosted(item)


def block_kind(block: Any) -> Kind:
    if type_of(block) == "reasoning":
        return Kind.THOUGHT
    return Kind.TOOL_CALL if is_client_call(block) else Kind.TEXT


def output_key(type: str) -> str:
    return "tools" if type == "tool_search_output" else "output"


def _is_hosted(item: Json) -> bool:
    in_container = type_of(item.get("environment")).startswith("container")
    return in_container or item.get("execution") == "server" or type_of(item) in _HOSTED_TYPES


def group_items(items: Iterable[Any]) -> list[Any]:
    """What is no item at all is left as it is, for `read_message` to refuse."""
    messages: list[Any] = []
    reply: list[Any] | None = None  # the blocks of the last message, if it is the model's
    hosted_ids: set[str] = set()
    for item in items:
        type = type_of(item)
        if not type or (type == "message" and item.get("role") != "assistant"):
            messages.append(item)
        elif type in _WRAPPER_ROLES or item.get("role") in ("system", "developer", "user"):
            role = _WRAPPER_ROLES.get(type) or item["role"]
            messages.append({"role": role, "type": WRAPPER, "content": [item]})
        elif type.endswith("_output") and not (
            _is_hosted(item) or str(item.get("call_id")) in hosted_ids
        ):
            messages.append({**_renamed(item, output_key(type), "content"), "role": "tool"})
        else:
            if reply is None:
                messages.append({"role": "assistant", "content": (reply := [])})
            reply += blocks_of(item)
            if item.get("call_id") and _is_hosted(item):
                hosted_ids.add(str(item["call_id"]))
            continue
        reply = None
    return messages


def blocks_of(item: Json) -> list[Json]:
    """An item of the model's, as blocks of its reply."""
    content = item.get("content")
    if type_of(item) != "message":
        return [item]
    own = {MESSAGE_PREFIX + key: value for key, value in item.items() if key != "role"}
    if isinstance(content, str):
        return [{**own, f"{MESSAGE_PREFIX}content": "", "type": "output_text", "text": content}]
    if not (content and isinstance(content, list) and all(isinstance(b, dict) for b in content)):
        return [item]
    own[f"{MESSAGE_PREFIX}content"] = []
    return [{**own, **b, **({CONTINUES: True} if at else {})} for at, b in enumerate(content)]


def ungroup(messages: Iterable[Any]) -> Iterator[Any]:
    for message in messages:
        if not (isinstance(message, dict) and "role" in message):
            yield message
        elif message["role"] == "assistant":
            yield from _model_items(message.get("content"))
        elif message["role"] == "tool" and type_of(message).endswith("_output"):
            item = {key: value for key, value in message.items() if key != "role"}
            yield _renamed(_with_input_text(item), "content", output_key(item["type"]))
        elif message.get("type") == WRAPPER and isinstance(message["content"], list):
            for block in message["content"]:
                text = {"role": message["role"], "content": [block]}
                yield _with_input_text(text) if type_of(block) in ("text", "input_text") else block
        elif message.get("type") in (INSTRUCTIONS, WRAPPER):
            yield _with_input_text({"role": message["role"], "content": message["content"]})
        else:
            yield _with_input_text(message)


def without_ids(blocks: Iterable[Any]) -> list[Any]:
    """For a reply that has lost its reasoning: the provider refuses the ids that followed it."""
    ids = ("id", f"{MESSAGE_PREFIX}id")
    return [
        {key: value for key, value in block.items() if key not in ids}
        if type_of(block) in ("output_text", "refusal") or is_client_call(block)
        else block
        for block in blocks
    ]


def without_reasoning(blocks: Iterable[Any], unwanted: Callable[[Json], bool]) -> list[Any]:
    """A reply's blocks, less some of its reasoning and the ids that depend on that."""
    kept, linked = [], True
    for block in blocks:
        if type_of(block) == "reasoning":
            linked = not unwanted(block)
            kept += [block] * linked
        else:
            kept += [block] if linked else without_ids([block])
    return kept


def _model_items(content: Any) -> list[Any]:
    if not isinstance(content, list):
        return [{"role": "assistant", "content": content}]
    items: list[Any] = []
    last: Json | None = None  # the fields of the last item, if it is a message
    for block in content:
        if not isinstance(block, dict):
            block = {"type": "text", "text": block}
        own = {
            key.removeprefix(MESSAGE_PREFIX): value
            for key, value in block.items()
            if key.startswith(MESSAGE_PREFIX)
        }
        if not (own or type_of(block) in ("text", "output_text")):
            items.append(block)
            last = None
            continue
        rest = {k: v for k, v in block.items() if not k.startswith(MESSAGE_PREFIX)}
        continues = rest.pop(CONTINUES, False)
        if not isinstance(own.get("content"), list):
            items.append({**own, "role": "assistant", "content": rest.get("text", "")})
        elif continues and own == last:
            items[-1]["content"].append(rest)
        else:
            items.append({**own, "role": "assistant", "content": [rest]})
        last = own
    return items


def _with_input_text(message: Json) -> Json:
    """A purge or a cache marker leaves blocks of type `text`, which this protocol lacks."""
    if not isinstance(content := message.get("content"), list):
        return message
    blocks = [{**b, "type": "input_text"} if type_of(b) == "text" else b for b in content]
    return {**message, "content": blocks}


def _renamed(item: Json, old: str, new: str) -> Json:
    return {new if key == old else key: value for key, value in item.items()}
