"""Claude.ai's data export, and the JSON that its web app loads."""

import re
from datetime import UTC, datetime

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role, read_timestamp
from ctxgc.formats.readers.branches import active_branch
from ctxgc.formats.readers.contents import (
    attachment_blocks,
    convert_content,
    convert_tool_output,
    text_blocks,
)
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_object,
    dig,
    get_dicts,
    get_list,
    get_str,
    get_text,
    number_records,
    without_keys,
)
from ctxgc.formats.values import FileRecord, Json

NAME = "Claude.ai"

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
# Older exports have reasoning and artifacts as markup in a reply's text.
_MARKUP = re.compile(r"^<(antThinking|antArtifact)\b([^<>]*)>", re.MULTILINE)
_ATTRIBUTE = re.compile(r'\b(title|type|language)="([^"\n]*)"')


def detect(body: Json) -> bool:
    return "chat_messages" in body


def read(body: Json) -> Draft:
    draft = Draft(NAME)
    records = _sort_by_time(number_records(get_list(body, "chat_messages")))
    if any(dig(record.value, "parent_message_uuid") for record in records):
        records = _on_branch(records, get_str(body, "current_leaf_message_uuid"), draft)
    for record in records:
        with draft.reading(record):
            _read_message(as_object(record.value), draft)
        draft.close()
    draft.describe(without_keys(body, "chat_messages"))
    return draft


def _sort_by_time(records: list[FileRecord]) -> list[FileRecord]:
    """Sort by time, with a question before a reply of the same time. Undated ones stay in place."""
    keys, time = [], datetime.min.replace(tzinfo=UTC)
    rounds: dict[tuple[datetime, bool], int] = {}
    for record in records:
        own_time = read_timestamp(record.value) if isinstance(record.value, dict) else None
        time = own_time or time
        is_reply = get_str(record.value, "sender").lower() not in ("human", "user")
        # Where times are coarse, several exchanges share one, and must still alternate.
        round = rounds[time, is_reply] = rounds.get((time, is_reply), 0) + 1
        keys.append((time, round, is_reply) if own_time else (time, len(records), True))
    return [records[index] for index in sorted(range(len(records)), key=keys.__getitem__)]


def _on_branch(records: list[FileRecord], leaf: str, draft: Draft) -> list[FileRecord]:
    by_id = {get_str(record.value, "uuid") or record.place: record for record in records}
    parents = {
        id: get_str(record.value, "parent_message_uuid").replace(_NO_PARENT, "")
        for id, record in by_id.items()
    }
    messages = {id: record.value for id, record in by_id.items()}
    return [by_id[id] for id in active_branch(parents, messages, leaf, draft)]


def _read_message(message: Json, draft: Draft) -> None:
    role = read_role(message.get("sender"))
    content = get_dicts(message, "content")
    # `text` repeats the content, in exports that have both.
    if all(block.get("type") == "text" and not block.get("text") for block in content):
        content = text_blocks(get_text(message, "text"))
    if role is not Role.ASSISTANT:
        draft.add_message(role, [*convert_content(content, draft), *_files(message)])
        return
    if not content:
        draft.omit(Omission.EMPTY)
    for block in content:
        match block.get("type"):
            case "thinking":
                draft.think(get_text(block, "thinking"))
            case "tool_use":
                draft.call(get_str(block, "name"), block.get("input"), get_str(block, "id"))
            case "tool_result":
                output = convert_tool_output(block.get("content"))
                draft.answer(output, get_str(block, "tool_use_id"), get_str(block, "name"))
            case "token_budget":
                draft.omit(Omission.BOOKKEEPING, "token_budget")
            case "text":
                _read_text(get_text(block, "text"), draft)
            case _:
                draft.write(convert_content(block, draft))


def _read_text(text: str, draft: Draft) -> None:
    at = 0
    while (tag := _MARKUP.search(text, at)) and (end := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        draft.write(text_blocks(text[at : tag.start()].strip("\n")))
        inner = text[tag.end() : end].strip("\n")
        if tag[1] == "antThinking":
            draft.think(inner)
        else:
            draft.write(text_blocks(_artifact(inner, dict(_ATTRIBUTE.findall(tag[2])))))
        at = end + len(f"</{tag[1]}>")
    draft.write(text_blocks(text[at:].lstrip("\n") if at else text))


def _artifact(code: str, attributes: dict[str, str]) -> str:
    """Render an artifact as a code block, which keeps its layout and can be pinned alone."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    language = attributes.get("language") or re.split("[/.]", attributes.get("type", ""))[-1]
    return f"[artifact: {attributes.get('title', 'untitled')}]\n{fence}{language}\n{code}\n{fence}"


def _files(message: Json) -> list[Json]:
    files = {get_str(file, "file_name"): "" for file in get_dicts(message, "files")}
    blocks = []
    for file in get_dicts(message, "attachments"):
        files.pop(get_str(file, "file_name"), None)
        blocks += attachment_blocks(get_str(file, "file_name"), get_text(file, "extracted_content"))
    return blocks + [block for name in files if name for block in attachment_blocks(name)]
