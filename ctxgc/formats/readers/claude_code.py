"""Claude Code's session logs: a line for each block of an Anthropic message, linked as a tree."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxgc.engine.keep.authorship import ATTACHMENT_AUTHOR
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.blocks import block_text
from ctxgc.formats.dialects.chat_messages import FOREIGN_MESSAGE
from ctxgc.formats.readers.branches import ancestry
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import as_list, as_object, dig, get_dict, get_list, get_str
from ctxgc.formats.values import FileRecord, Json

NAME = "Claude Code"

# In the order of preference, with the field that holds the title.
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_BOOKKEEPING = {
    "agent-color",
    "agent-name",
    "agent-setting",
    "attachment",
    "attribution-snapshot",
    "file-history-delta",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "system",
    "tag",
    "worktree-state",
    *_TITLES,
}
_INJECTED = re.compile(
    r"\s*(<(command-|local-command-|bash-|ide_|system-reminder|task-notification)"
    r"|\[Request interrupted by user)"
)
_SESSION_FIELDS = ("sessionId", "agentId", "cwd", "gitBranch", "version")
_NO_MODEL = "<synthetic>"
_PLACEHOLDER = "No response requested."


@dataclass(slots=True)
class _Thread:
    """The lines of the main agent, or of one sub-agent."""

    id: str
    parent_id: str
    lines: dict[str, FileRecord] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)


def detect_log(values: Sequence[Any]) -> bool:
    return any(
        isinstance(value, dict)
        and (
            {"parentUuid", "sessionId"} <= value.keys()
            or {"summary", "leafUuid"} <= value.keys()
            or value.get("type") == "file-history-snapshot"
        )
        for value in values
    )


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    linked = [record for record in records if get_str(record.value, "uuid")]
    unlinked = [record for record in records if not get_str(record.value, "uuid")]
    threads = sorted(_threads(linked), key=lambda thread: bool(thread.parent_id))
    for number, thread in enumerate(threads or [_Thread("", "")]):
        draft = Draft(NAME, Dialect.ANTHROPIC)
        flat = _is_flat(thread)
        lines = list(thread.lines.values()) if flat else _active_lines(thread, draft)
        calls: set[str] = set()
        unfinished_id = _unfinished_reply_id(lines)
        for group in _group_by_message([*lines, *([] if number else unlinked)], flat=flat):
            if unfinished_id and _reply_id(group[0]) == unfinished_id:
                draft.settle()
            with draft.reading(group[0]):
                _read_group(group, draft, calls if flat else set())
        models = (get_str(dig(line.value, "message"), "model") for line in reversed(lines))
        first = lines[0].value if lines else {}
        draft.describe(
            {key: first[key] for key in _SESSION_FIELDS if key in first},
            id=thread.id,
            parent_id=thread.parent_id,
            title=_title(thread, unlinked) or draft.opening(),
            model=next((model for model in models if model not in ("", _NO_MODEL)), ""),
        )
        yield draft


def _threads(records: list[FileRecord]) -> list[_Thread]:
    threads: dict[str, _Thread] = {}
    thread_of_line: dict[tuple[bool, str], _Thread] = {}
    latest: dict[bool, _Thread] = {}
    for record in records:
        line = record.value
        id, session = get_str(line, "uuid"), get_str(line, "sessionId")
        sidechain = bool(line.get("isSidechain"))
        parent, agent = get_str(line, "parentUuid", "logicalParentUuid"), get_str(line, "agentId")
        thread = thread_of_line.get((sidechain, parent))
        parent_is_lost = parent and thread is None and (False, parent) not in thread_of_line
        if parent_is_lost and sidechain and not agent:
            thread = latest.get(sidechain)
        if thread is None:
            key = f"{session}/{agent or id}" if sidechain else session
            thread = threads.setdefault(key, _Thread(key, session if sidechain else ""))
        # A lost line or a compaction breaks the links, and must not cut off what came before.
        restarts = line.get("isCompactSummary") or line.get("subtype") == "compact_boundary"
        if parent not in thread.lines and (parent or restarts or line.get("type") != "user"):
            parent = next(reversed(thread.lines), "")
        if id not in thread.lines:  # a resumed session writes some lines again
            thread.lines[id], thread.parents[id] = record, parent
        thread_of_line[sidechain, id] = latest[sidechain] = thread
    return list(threads.values())


def _is_flat(thread: _Thread) -> bool:
    """Whether all of a turn's replies are children of its prompt, as in iFlow CLI's logs.

    They are then steps, not retries. It shows in such a reply that follows a tool's result.
    """
    prompt, after_result = "", False
    for id, line in thread.lines.items():
        if _role(line) == "assistant" and after_result and thread.parents[id] == prompt != "":
            return True
        if _role(line):
            after_result = bool(_result_ids(line))
            prompt = id if _role(line) == "user" and not after_result else prompt
    return False


def _active_lines(thread: _Thread, draft: Draft) -> list[FileRecord]:
    """The newest message's ancestors, plus the parallel calls and results that branch off them."""
    message_ids = [id for id, line in thread.lines.items() if _role(line)]
    path = set(ancestry(thread.parents, message_ids[-1] if message_ids else ""))
    replies = {_reply_id(thread.lines[id]) for id in path} - {""}
    calls: set[str] = set()
    lines, ended = [], not message_ids
    for id, line in thread.lines.items():
        parallel = _reply_id(line) in replies or calls & _result_ids(line)
        if id in path or parallel or ended:
            lines.append(line)
            calls |= _block_values(line, "tool_use", "id")
        elif _role(line):
            draft.omit(Omission.BRANCH)
        else:
            _omit(line.value, draft)
        ended = ended or id == message_ids[-1]
    return lines


def _unfinished_reply_id(lines: list[FileRecord]) -> str:
    """The id of a reply that may get more lines, or "". Its tools can start before it ends."""
    for line in reversed(lines):
        message = dig(line.value, "message")
        if _role(line) == "assistant":
            has_text = _block_values(line, "text", "text")
            ended = has_text and dig(message, "stop_reason") == "end_turn"
            return "" if ended else _reply_id(line)
        prompt = isinstance(dig(message, "content"), str) and not line.value.get("isMeta")
        if prompt or line.value.get("subtype") in ("turn_duration", "stop_hook_summary"):
            break
    return ""


def _group_by_message(lines: list[FileRecord], *, flat: bool) -> Iterator[list[FileRecord]]:
    """Group lines by message. Tool results move up to directly after the reply that called them."""
    reply: list[FileRecord] = []
    after: list[FileRecord] = []
    for line in [*lines, None]:
        same = line and reply and _reply_id(line) and _reply_id(line) == _reply_id(reply[0])
        if line and _role(line) != "assistant":
            after.append(line)
        elif line and (same or (flat and not after)):
            reply.append(line)
        else:
            after.sort(key=lambda line: not _result_ids(line))
            yield from filter(None, [reply, *([line] for line in after)])
            reply, after = [line] if line else [], []


def _read_group(group: list[FileRecord], draft: Draft, calls: set[str]) -> None:
    """`calls` are the ids read so far. A flat log repeats each call while it is running."""
    line, role = as_object(group[0].value, "a line"), _role(group[0])
    if line.get("subtype") == "compact_boundary":
        draft.compacted()
    elif line.get("type") == "attachment":
        _read_attachment(line, draft)
    elif not role:
        _omit(line, draft)
    else:
        blocks: list[Any] = []
        for record in group:
            blocks += [b for b in _blocks(record.value) if get_str(b, "id") not in calls]
            calls |= _block_values(record, "tool_use", "id") - {""}
        texts = [text for block in blocks if (text := block_text(block)) is not None]
        if texts == [_PLACEHOLDER] and dig(line, "message", "model") == _NO_MODEL:
            # As a reply it would make the command before it the task, in place of the prompt.
            draft.omit(Omission.BOOKKEEPING, "placeholder reply")
            return
        if line.get("isCompactSummary"):
            draft.compacted("\n".join(texts))
            if draft.messages:  # otherwise it is all that the file has of the earlier history
                return
        injected = role == "user" and texts and all(map(_INJECTED.match, texts))
        flagged = line.get("isMeta") or line.get("isCompactSummary")
        if injected or flagged or dig(line, "message", "model") == _NO_MODEL:
            draft.origin.author = NAME
        draft.origin.sources = [record.value for record in group]
        if blocks:
            draft.add({"role": role, "content": blocks})
        else:
            draft.omit(Omission.EMPTY)


def _read_attachment(line: Json, draft: Draft) -> None:
    """A prompt that was typed while the agent worked, or context that the tool added."""
    attachment = get_dict(line, "attachment")
    content = attachment.get("prompt") or attachment.get("content")
    content = dig(content, "file", "content") or dig(content, "content") or content
    texts = [text for item in as_list(content) if (text := block_text(item))]
    if not texts:
        _omit(line, draft)
        return
    if attachment.get("type") != "queued_command":
        draft.origin.author = ATTACHMENT_AUTHOR
    elif _INJECTED.match(texts[0]):
        draft.origin.author = NAME
    draft.add({"role": "user", "content": "\n".join(texts)})


def _omit(line: Json, draft: Draft) -> None:
    type = get_str(line, "type")
    why = Omission.BOOKKEEPING if type in _BOOKKEEPING else Omission.UNKNOWN
    draft.omit(why, type or "untyped")


def _blocks(line: Json) -> list[Any]:
    message = as_object(line.get("message"), '"message"')
    if "parts" in message and "content" not in message:
        raise BadInput(f'it has "parts" and no "content": {FOREIGN_MESSAGE}')
    if isinstance(content := message.get("content"), str):
        return [{"type": "text", "text": content}] if content else []
    return get_list(message, "content")


def _title(thread: _Thread, unlinked: list[FileRecord]) -> str:
    """A file may also hold the titles of other sessions."""
    own = [
        record.value
        for record in reversed(unlinked)
        if get_str(record.value, "leafUuid") in thread.lines
        or get_str(record.value, "sessionId") == thread.id
    ]
    titles = (
        get_str(line, key)
        for type, key in _TITLES.items()
        for line in own
        if dig(line, "type") == type
    )
    return next(filter(None, titles), "")


def _role(line: FileRecord) -> str:
    type = get_str(line.value, "type").lower()
    return type if type in ("user", "assistant") else ""


def _reply_id(line: FileRecord) -> str:
    return get_str(dig(line.value, "message"), "id") if _role(line) == "assistant" else ""


def _result_ids(line: FileRecord) -> set[str]:
    return _block_values(line, "tool_result", "tool_use_id")


def _block_values(line: FileRecord, type: str, key: str) -> set[str]:
    blocks = as_list(dig(line.value, "message", "content"))
    return {get_str(block, key) for block in blocks if dig(block, "type") == type}
