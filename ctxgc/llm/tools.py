"""The tools that an agent can call. Each class's fields and docstring are sent to the model."""

import inspect
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import RECALL_TOOL, SEARCH_TOOL
from ctxgc.errors import BadInput, NotFound
from ctxgc.formats.values import Json

Ids = Annotated[list[int], Field(min_length=1, max_length=10_000)]
NewState = Annotated[
    Literal["PINNED", "PRUNED", "AUTO"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
    Field(description="PINNED keeps it word for word, PRUNED removes it, AUTO releases it."),
]

TOOLS: dict[str, type["Tool"]] = {}


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    writes: ClassVar[bool]

    def __init_subclass__(cls, *, name: str, writes: bool = False) -> None:
        super().__init_subclass__()
        cls.name, cls.writes = name, writes
        TOOLS[name] = cls

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def parameters(cls) -> Json:
        """The JSON schema without titles and bounds, which would cost tokens on every turn."""
        schema = cls.model_json_schema()
        omitted = ("title", "maxItems", "minItems", "maxLength", "maximum")
        properties = {
            name: {key: value for key, value in spec.items() if key not in omitted}
            for name, spec in schema["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": schema.get("required", [])}

    @classmethod
    def definition(cls) -> Json:
        """In OpenAI's shape, from which `formats` makes Anthropic's."""
        function = {
            "name": cls.name,
            "description": cls.description(),
            "parameters": cls.parameters(),
        }
        return {"type": "function", "function": function}


class SetMessageState(Tool, name="set_message_pruning_state", writes=True):
    """Pin, prune or release whole messages of this conversation by id. Pinning a removed message
    brings it back. A choice that an operator made can't be changed."""

    message_ids: Ids
    new_state: NewState


class SetPartState(Tool, name="set_part_pruning_state", writes=True):
    """Pin, prune or release single parts of this conversation by id, such as one code block or
    one tool result. A tool call and its result change together."""

    part_ids: Ids
    new_state: NewState


class CreateIndex(Tool, name="create_consolidated_index"):
    """List the messages and parts now in your context, with their ids, sizes and states."""


class SetInbandMetadata(Tool, name="set_inject_inband_metadata", writes=True):
    """Choose how ids are shown to you: true for a header before every message and part, false to
    replace those headers by an index after the last message."""

    enabled: bool


class ClearLogs(Tool, name="clear_garbage_collector_logs", writes=True):
    """Clear the collector's log records from your view."""


class Summarize(Tool, name="summarize_full_conversation_history", writes=True):
    """Replace the older messages by a summary now. The task, pins and the latest messages stay."""


class Search(Tool, name="search_full_conversation_history"):
    """Search this whole conversation, including what has left your context. Gives the best
    matches with their part ids."""

    keywords: Annotated[
        str,
        BeforeValidator(lambda v: " ".join(map(str, v)) if isinstance(v, list) else v),
        Field(max_length=1_000, description="Words, or an exact path, id or name."),
    ]
    top_k: int = Field(default=4, ge=1, le=50)


class Recall(Tool, name="recall"):
    """Get the original text of parts by id: those that a stub or the note from ctxgc names, or
    that a search has found. Long text comes in pages."""

    part_ids: Annotated[list[int], Field(min_length=1, max_length=100)]
    offset: int = Field(default=0, ge=0, description="Where to go on, as the last page said.")


class MemoryInfo(Tool, name="get_conversation_memory_info"):
    """See how full your context is, what has been removed, and the current summary."""


# The tools that the proxy adds, under names that no client's tool is likely to have.
PROXY_TOOLS: dict[str, type[Tool]] = {RECALL_TOOL: Recall, SEARCH_TOOL: Search}


@cache
def proxy_tool_definitions() -> tuple[Json, ...]:
    definitions = {name: tool.definition()["function"] for name, tool in PROXY_TOOLS.items()}
    return tuple({"type": "function", "function": d | {"name": n}} for n, d in definitions.items())


def parse_tool_call(name: str, arguments: Any) -> Tool:
    """`arguments` is an object, or its JSON text as OpenAI gives it."""
    if name not in TOOLS:
        raise NotFound(f"no tool is named {shorten(name, 64)!r}; choose from {', '.join(TOOLS)}")
    try:
        if isinstance(arguments, str):
            return TOOLS[name].model_validate_json(arguments.strip() or "{}")
        return TOOLS[name].model_validate(arguments or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(first["msg"], ".".join(map(str, first["loc"])) or "arguments") from None
