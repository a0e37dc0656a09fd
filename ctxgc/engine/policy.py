"""The settings that steer the collector, and the policies that ship ready to use."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ctxgc.errors import BadInput

UNLIMITED = -1
MOST_TOKENS = 100_000_000

Depth = Annotated[int, Field(ge=UNLIMITED, le=1_000_000)]
Count = Annotated[int, Field(ge=0, le=MOST_TOKENS)]


class Policy(BaseModel):
    """docs/policies.md describes each setting. For a trigger or an override, 0 means off."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    trigger_fraction: float = Field(default=0.75, ge=0, le=1)
    trigger_tokens: Count = 0
    trigger_messages: Count = 0
    window: Count = 0
    reply_reserve: Count = 0

    sweep_at: Literal["trigger", "budget"] = "trigger"
    keep_last_n_messages: Count = 10
    low_water: float = Field(default=0.7, ge=0.1, le=0.95)
    ledger: bool = True

    expire: bool = False
    max_depth_text: Depth = 108
    max_depth_tool_call: Depth = 8
    max_depth_thought: Depth = 6
    max_depth_blob: Depth = 4
    tool_max_depths: dict[str, Depth] = Field(default_factory=dict)

    inband_metadata: bool = False
    consolidated_index: bool = False
    instructions: bool = False


def read_policy(*layers: Mapping[str, Any]) -> Policy:
    """The policy that results from layers of settings, the later overriding the earlier."""
    try:
        return Policy.model_validate({k: v for layer in layers for k, v in layer.items()})
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "extra_forbidden"
        cause = "no such setting" if unknown else first["msg"].removeprefix("Value error, ")
        raise BadInput(cause, ".".join(map(str, first["loc"]))) from None


DEFAULT_POLICY = "tracing"

# Name: (description, the settings that differ from the defaults).
BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "tracing": ("Keeps what the agent still refers to. Runs rarely and deeply.", {}),
    "expiry": (
        "Parts expire by depth at every turn, and the model is shown an index of the rest.",
        {
            "expire": True,
            "keep_last_n_messages": 0,
            "ledger": False,
            "consolidated_index": True,
            "instructions": True,
        },
    ),
}
