"""The settings that steer the collector, and the policies that ship ready to use."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ctxgc.errors import BadInput

UNLIMITED = -1
MAX_TOKEN_SETTING = 100_000_000
MIN_CHUNK_TOKENS = 50
MAX_NOTE_CHARS = 2_000
# A session's own values for these add to its policy's. For other settings they replace them.
CUMULATIVE_SETTINGS = ("keep_always", "standing_notes")

INPUT_PLACEHOLDERS = ("{messages}", "[LATEST_MEMORIES]")
SUMMARY_PLACEHOLDER = "[CHAT_SUMMARY]"

# The tools of Claude Code, Codex, opencode, Cline, Gemini CLI and OpenHands, and common verbs.
READ_ONLY_TOOLS = (
    *("read", "read_*", "*_read", "view", "view_*", "get_*", "list", "list_*", "*_list", "ls"),
    *("search", "search_*", "*_search", "find", "find_*", "glob", "grep", "fetch", "fetch_*"),
    *("web_fetch", "webfetch", "websearch", "codesearch", "todoread", "lsp", "lookup_*"),
    *("describe_*", "calculate", "think", "bash_output", "task_output", "task_get"),
    *("enter_plan_mode", "access_mcp_resource", "recall", "ctxgc_*"),
)
KEEP_LATEST_TOOLS = (
    *("todo_write", "todowrite", "write_todos", "update_todo_list", "update_plan", "task_tracker"),
    *("task_create", "task_update", "exit_plan_mode", "plan_mode_respond", "skill", "*_skill"),
)

Depth = Annotated[int, Field(ge=UNLIMITED, le=1_000_000)]
Count = Annotated[int, Field(ge=0, le=MAX_TOKEN_SETTING)]
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Share = Annotated[float, Field(ge=0, le=0.5)]
StandingNote = Annotated[str, Field(max_length=MAX_NOTE_CHARS, pattern=r"^[^\x00-\x1f]+$")]
Prompt = Annotated[str, Field(max_length=50_000, pattern=r"^[^\x00]*$")]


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
    person_share: Share = 0.2
    standing_share: Share = 0.15
    done_share: Share = 0.1
    findings_share: Share = 0.1
    ledger_share: Share = 0.07
    read_only: list[Name] = list(READ_ONLY_TOOLS)
    keep_latest: list[Name] = list(KEEP_LATEST_TOOLS)
    keep_always: list[Name] = []

    expire: bool = False
    max_depth_text: Depth = 108
    max_depth_tool_call: Depth = 8
    max_depth_thought: Depth = 6
    max_depth_blob: Depth = 4
    tool_max_depths: dict[Name, Depth] = Field(default_factory=dict)

    inband_metadata: bool = False
    consolidated_index: bool = False
    instructions: bool = False
    compression_turn: bool = False
    recall: bool = True
    standing_notes: list[StandingNote] = []

    enabled: bool = True  # summaries
    trim_tokens_to_summarize: Count = 0
    idle_minutes: int = Field(default=60, ge=0, le=1_000_000)
    memories: bool = False
    min_memories_per_summary: int = Field(default=2, ge=1, le=1_000)
    loop_if_memories_exceed: int = Field(default=5, ge=1, le=1_000)
    memory_chunk_tokens: Count = 0
    max_messages_between_chunks: Count = 0

    endpoint: Name = ""
    preset: Name = ""
    summarization_model: Name = ""
    summarizer_window: Count = 0
    timeout: float = Field(default=120.0, gt=0, le=3_600)
    custom_summary_prompt: Prompt = ""
    system_prompt: Prompt = ""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        prompts = self.custom_summary_prompt + self.system_prompt
        if self.custom_summary_prompt and not any(mark in prompts for mark in INPUT_PLACEHOLDERS):
            raise ValueError(
                "custom_summary_prompt: needs {messages} or [LATEST_MEMORIES] where the new"
                " material goes"
            )
        if 0 < self.memory_chunk_tokens < MIN_CHUNK_TOKENS:
            raise ValueError(f"memory_chunk_tokens: must be 0, or at least {MIN_CHUNK_TOKENS}")
        return self

    @property
    def replaces_with_summary(self) -> bool:
        """Whether a trigger starts a summary that replaces old messages, not a collection."""
        return self.sweep_at == "budget"

    @property
    def uses_tracing(self) -> bool:
        """Whether keep rules, ranking and the note decide what stays, as under `tracing`."""
        return not (self.replaces_with_summary or self.expire)


# Those that decide whether a summary is made, and whether the call for it works.
SUMMARIZER_SETTINGS = (
    *("enabled", "endpoint", "preset", "summarization_model", "summarizer_window", "timeout"),
    *("trim_tokens_to_summarize", "custom_summary_prompt", "system_prompt"),
)


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        earlier = merged.get(name)
        if name in CUMULATIVE_SETTINGS and isinstance(earlier, list) and isinstance(value, list):
            value = [*earlier, *(each for each in value if each not in earlier)]
        merged[name] = value
    return merged


def read_policy(*layers: Mapping[str, Any]) -> Policy:
    """The policy that results from layers of settings, the later overriding the earlier."""
    try:
        return Policy.model_validate(merge_settings(*layers))
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "extra_forbidden"
        cause = "no such setting" if unknown else first["msg"].removeprefix("Value error, ")
        raise BadInput(cause, ".".join(map(str, first["loc"]))) from None


DEFAULT_POLICY = "tracing"

_BY_SUMMARY = {"sweep_at": "budget", "ledger": False}

# Name: (description, the settings that differ from the defaults).
BUILT_IN_POLICIES: dict[str, tuple[str, dict[str, Any]]] = {
    "tracing": ("Keeps what the agent still refers to. Runs rarely and deeply.", {}),
    "expiry": (
        "Parts expire by depth at every turn, and the model is shown an index of the rest.",
        {
            "expire": True,
            "keep_last_n_messages": 0,
            "ledger": False,
            "consolidated_index": True,
            "instructions": True,
            "enabled": False,
        },
    ),
    "threshold": (
        "At three quarters of the window, all but the last ten messages become a summary.",
        {**_BY_SUMMARY, "trim_tokens_to_summarize": 500},
    ),
    "rolling": (
        "Messages become memories, and memories are folded into a summary in batches.",
        {
            **_BY_SUMMARY,
            "memories": True,
            "memory_chunk_tokens": 1_000,
            "max_messages_between_chunks": 5,
        },
    ),
    "restart": (
        "Above 40 messages, all but the task and the newest turn is replaced by a summary.",
        {**_BY_SUMMARY, "trigger_messages": 41, "keep_last_n_messages": 0},
    ),
}
