"""Codex CLI's rollout files: Responses items, mixed with events that repeat them for its UI."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.blocks import block_text
from ctxgc.formats.readers.contents import convert_content, text_blocks
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_list,
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_str,
    get_text,
    without_keys,
)
from ctxgc.formats.readers.responses import read_item
from ctxgc.formats.values import FileRecord, Json

NAME = "Codex"

_BOOKKEEPING = ("world_state", "inter_agent_communication_metadata", "ghost_snapshot", "state")
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|user_shell_command|user_action|turn_aborted"
    r"|skill|subagent_notification)>|# AGENTS\.md instructions)"
)


def detect_log(values: Sequence[Any]) -> bool:
    return any(
        isinstance(value, dict)
        and (
            ("payload" in value and value.get("type") in ("session_meta", "response_item"))
            or value.get("record_type") == "state"
            or _is_early_header(value)
        )
        for value in values
    )


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    rollout = _Rollout()
    for record in records:
        with rollout.draft.reading(record):
            rollout.read(as_object(record.value, "a line"))
    rollout.draft.settle()
    meta = rollout.meta or {}
    spawn = dig(meta, "source", "subagent", "thread_spawn")
    rollout.draft.describe(
        without_keys(meta, "instructions", "base_instructions"),
        parent_id=get_str(meta, "parent_thread_id") or get_str(spawn, "parent_thread_id"),
        title=rollout.title or get_str(meta, "agent_nickname") or rollout.draft.opening(),
        model=rollout.model,
    )
    yield rollout.draft


class _Rollout:
    def __init__(self) -> None:
        self.draft = Draft(NAME)
        self.meta: Json | None = None
        self.title = self.model = ""
        self.turns: list[int] = []  # how many messages came before each prompt

    def read(self, line: Json) -> None:
        type, payload = get_str(line, "type", "record_type"), get_dict(line, "payload")
        if type == "session_meta" or _is_early_header(line):
            self.begin(payload or line)
        elif type == "response_item":
            self.read_item(payload)
        elif type == "compacted":
            self.compact(payload)
        elif type == "event_msg":
            self.read_event(payload)
        elif type == "turn_context":
            self.model = get_str(payload, "model") or self.model
            self.draft.omit(Omission.BOOKKEEPING, type)
        elif "payload" in line and type not in _BOOKKEEPING:
            self.draft.omit(Omission.UNKNOWN, type)
        else:  # early files have their items bare
            self.read_item(line)

    def begin(self, meta: Json) -> None:
        """Read the first header only. A forked rollout also has its ancestors' headers."""
        if self.meta is not None:
            self.draft.omit(Omission.BOOKKEEPING, "session_meta")
            return
        self.meta = meta
        if text := get_str(meta.get("base_instructions"), "text") or get_str(meta, "instructions"):
            self.draft.add_message(Role.SYSTEM, text_blocks(text))

    def read_item(self, item: Json) -> None:
        draft, type = self.draft, get_str(item, "type", "record_type")
        if type in _BOOKKEEPING:
            draft.omit(Omission.BOOKKEEPING, type)
        elif type == "agent_message":
            draft.origin.author = get_str(item, "author") or NAME
            draft.add_message(Role.USER, convert_content(item.get("content"), draft))
        else:
            if get_str(item, "role").lower() == "user":
                self.note_prompt(item.get("content"))
            read_item(item, draft)

    def note_prompt(self, content: Any) -> None:
        if all(_INJECTED.match(block_text(block) or "") for block in as_list(content)):
            self.draft.origin.author = NAME
        else:
            self.draft.close()
            self.turns.append(len(self.draft.messages))

    def read_event(self, event: Json) -> None:
        if event.get("type") == "thread_name_updated":
            self.title = get_str(event, "thread_name")
        elif event.get("type") in ("task_complete", "turn_aborted"):
            self.draft.close()
        count = event.get("num_turns") if event.get("type") == "thread_rolled_back" else 0
        if isinstance(count, int) and count > 0 and self.turns:
            self.draft.rewind(self.turns[-count:][0])
            del self.turns[-count:]
        self.draft.omit(Omission.BOOKKEEPING, "event_msg")

    def compact(self, payload: Json) -> None:
        """`replacement_history` repeats earlier messages. Read it only if they are missing."""
        self.draft.compacted(get_text(payload, "message"))
        if not self.turns:
            for item in get_dicts(payload, "replacement_history"):
                self.read_item(item)


def _is_early_header(line: Json) -> bool:
    return {"id", "timestamp", "instructions"} <= line.keys() and "type" not in line
