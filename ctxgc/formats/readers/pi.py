"""pi's session logs: a header, and then entries that are linked as a tree."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.branches import ancestry
from ctxgc.formats.readers.contents import convert_content, convert_tool_output, text_blocks
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import as_list, dig, get_dict, get_str, get_text
from ctxgc.formats.values import FileRecord, Json

NAME = "pi"

_BOOKKEEPING = ("model_change", "thinking_level_change", "label", "custom", "session_info")


def detect_log(values: Sequence[Any]) -> bool:
    return any(_is_header(v) or dig(v, "message", "role") == "toolResult" for v in values)


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    sessions: list[tuple[Json, list[FileRecord]]] = []
    for record in records:
        if _is_header(record.value):
            sessions.append((record.value, []))
        elif sessions:
            sessions[-1][1].append(record)
        else:
            sessions.append(({}, [record]))
    for header, entries in sessions:
        draft = Draft(NAME)
        active = _active_entries(entries, draft)
        draft.read_each(active, _read_entry, "a line")
        models = (get_str(dig(e.value, "message"), "model") for e in reversed(active))
        names = (e.value for e in reversed(entries) if dig(e.value, "type") == "session_info")
        title = get_str(next(names, None), "name") or get_str(header, "title") or draft.opening()
        draft.describe(header, title=title, model=next(filter(None, models), ""))
        yield draft


def _is_header(value: Any) -> bool:
    return get_str(value, "type") == "session" and {"id", "cwd"} <= value.keys()


def _active_entries(entries: list[FileRecord], draft: Draft) -> list[FileRecord]:
    """The ancestors of the last entry. The first version of the format has no links."""
    parents: dict[str, str] = {}
    for entry in entries:
        if id := get_str(entry.value, "id"):
            parent = get_str(entry.value, "parentId")
            linked = "parentId" in entry.value and (not parent or parent in parents)
            parents.setdefault(id, parent if linked else next(reversed(parents), ""))
    others = parents.keys() - ancestry(parents, next(reversed(parents), ""))
    left = [entry for entry in entries if get_str(entry.value, "id") in others]
    draft.omit(Omission.BRANCH, count=sum("message" in entry.value for entry in left))
    return [entry for entry in entries if get_str(entry.value, "id") not in others]


def _read_entry(entry: Json, draft: Draft) -> None:
    match type := get_str(entry, "type"):
        case "message":
            _read_message(get_dict(entry, "message"), draft)
        case "compaction":
            draft.compacted(get_text(entry, "summary"))
        case "branch_summary":
            summary = get_text(entry, "summary")
            draft.add_output(text_blocks(f"A summary of a branch that was left:\n{summary}"), NAME)
        case "custom_message":
            _read_message({**entry, "role": "custom"}, draft)
        case _:
            why = Omission.BOOKKEEPING if type in _BOOKKEEPING else Omission.UNKNOWN
            draft.omit(why, type or "untyped")


def _read_message(message: Json, draft: Draft) -> None:
    role, content = get_str(message, "role"), message.get("content")
    if role == "toolResult":
        output = convert_tool_output(content or "")
        draft.answer(output, get_str(message, "toolCallId"), get_str(message, "toolName"))
    elif role == "bashExecution" and message.get("excludeFromContext"):
        draft.omit(Omission.BOOKKEEPING, role)
    elif role == "bashExecution":  # a command that the person ran
        ran = f"$ {get_text(message, 'command')}\n{get_text(message, 'output')}"
        status = f"\nExit code {message['exitCode']}" if message.get("exitCode") else ""
        draft.add_output(text_blocks(ran + status), NAME)
    elif role in ("custom", "hookMessage"):
        draft.origin.author = get_str(message, "customType") or NAME
        draft.add_message(Role.USER, convert_content(content, draft))
    elif read_role(role) is Role.ASSISTANT and content:
        for block in as_list(content):
            _read_reply(block, message, draft)
        draft.close()
    else:
        draft.add_message(read_role(role), convert_content(content, draft))


def _read_reply(block: Any, message: Json, draft: Draft) -> None:
    if (type := get_str(block, "type")) == "toolCall":
        draft.call(get_str(block, "name"), block.get("arguments"), get_str(block, "id"))
    elif type == "thinking":
        # For other providers, pi keeps things other than a signature in that field.
        claude = get_str(message, "api", "provider").startswith("anthropic")
        signature = get_str(block, "thinkingSignature") if claude else ""
        draft.think(
            get_text(block, "thinking"),
            signature=signature,
            redacted=bool(block.get("redacted")),
        )
    else:
        draft.write(convert_content(block, draft))
