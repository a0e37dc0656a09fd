"""history.md and summary.md: for people to read, and for ctxgc to load back."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Dialect, Kind, Part
from ctxgc.errors import BadInput
from ctxgc.formats.dialects.content import message_entries
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, ParsedConversation, ReceivedMessage, Skipped

NAME = "ctxgc Markdown"

_TITLE = re.compile(r"\s*# ctxgc (history|summary)[ \t]*\r?\n")
_HEADER_FIELD = re.compile(r"^- (\w[\w ]*): (`+) ?(.*?) ?\2[ \t]*$", re.MULTILINE)
_MESSAGE = re.compile(r"## Message \d+: (\w+)")
_LABEL = re.compile(r"\*\*([\w ]+)\*\*(.*)")
_QUOTED = re.compile(r"`([^`]*)`")
_HORIZONTAL_RULE = "\n---\n"
_UNWRITABLE = re.compile("[\x00\r\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class MarkdownHeader:
    id: str
    title: str
    model: str
    time: datetime
    messages: int
    tokens: int
    version: int


@dataclass(slots=True)
class _Section:
    """One message in the Markdown file: its role and its (label, attributes, text) blocks."""

    role: str
    blocks: list[tuple[str, list[str], str]] = field(default_factory=list)
    cut_off: bool = False


def render_summary(heading: MarkdownHeader, text: str) -> str:
    """The text comes last, so nothing in it can be mistaken for the file's structure."""
    return f"{_render_header('summary', heading)}{_HORIZONTAL_RULE}\n{text}\n"


def render_history(heading: MarkdownHeader, history: Iterable[ReceivedMessage]) -> str:
    return "\n".join([_render_header("history", heading), *map(_render_message, history)])


def detect(text: str) -> bool:
    return bool(_TITLE.match(text))


def parse(text: str) -> Iterator[ParsedConversation | Skipped]:
    text = text.replace("\r\n", "\n")
    kind = "summary" if text.lstrip().startswith("# ctxgc summary") else "history"
    head, _, rest = text.partition(_HORIZONTAL_RULE if kind == "summary" else "\n## ")
    attributes = {name: value for name, _, value in _HEADER_FIELD.findall(head)}
    found = [] if kind == "summary" else list(_read_messages(text))
    messages = tuple(each for each in found if isinstance(each, ReceivedMessage))
    yield from (each for each in found if isinstance(each, Skipped))
    summary = rest.strip() if kind == "summary" else ""
    if not (messages or summary):
        raise BadInput(f"it holds no {'summary' if kind == 'summary' else 'messages'}")
    if kind == "history" and attributes.get("Messages", str(len(found))) != str(len(found)):
        reason = f"its heading says {attributes['Messages']} messages, and it has {len(found)}"
        yield Skipped("", reason, cut=True)
    yield ParsedConversation(
        messages[0].message.dialect if messages else Dialect.OPENAI,
        messages,
        id=f"{kind}:{attributes['Session']}" if "Session" in attributes else "",
        title=attributes.get("Title", ""),
        model=attributes.get("Model", ""),
        summary=summary,
        format=NAME,
    )


def _render_header(kind: str, heading: MarkdownHeader) -> str:
    attributes = {
        "Session": heading.id,
        "Title": heading.title,
        "Model": heading.model,
        "Updated": f"{heading.time:%Y-%m-%d %H:%M:%S} UTC",
        "Messages": heading.messages,
        "Tokens": heading.tokens,
        "Summary version": heading.version,
    }
    lines = (f"- {name}: {_inline_code(str(value))}" for name, value in attributes.items() if value)
    return "\n".join([f"# ctxgc {kind}", "", *lines, ""])


def _render_message(received: ReceivedMessage) -> str:
    message = received.message
    section = _Section(message.role, list(_blocks(message.parts)))
    raw = received.raw
    if not raw:  # edited, so there is no original to keep
        rendered = DIALECTS[message.dialect].render_messages(message_entries(message))
        raw = next(iter(rendered), {"role": message.role, "content": ""})
    # If the readable blocks lose something (media, signatures, unknown fields), add the JSON too.
    if (message.dialect, raw) != (Dialect.OPENAI, _section_to_message(section)):
        section.blocks.append(("Original", [message.dialect], dumps(raw)))
    time = f" ({message.time:%Y-%m-%d %H:%M:%S} UTC)" if message.time else ""
    lines = [f"## Message {message.id}: {message.role}{time}", ""]
    for label, attributes, text in section.blocks:
        fence = "`" * max(3, _longest_backtick_run(text) + 1)
        caption = " ".join([f"**{label}**", *(f"`{attribute}`" for attribute in attributes)])
        lines.append(f"{caption}\n\n{fence}\n{text}\n{fence}\n")
    return "\n".join(lines)


def _blocks(parts: Iterable[Part]) -> Iterator[tuple[str, list[str], str]]:
    for _, run in groupby(parts, lambda part: part.block):
        pieces = list(run)
        part, text = pieces[0], _UNWRITABLE.sub("", "".join(piece.text for piece in pieces))
        is_tool = part.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
        names = (part.tool, part.call_id) if is_tool else ()
        attributes = [shorten(name, 200).replace("`", "'") or "-" for name in names]
        yield part.kind.replace("_", " ").capitalize(), attributes, text


def _section_to_message(section: _Section) -> Json:
    """Build an OpenAI message from a section's readable blocks."""
    raw: Json = {"role": section.role, "content": None}
    for label, attributes, text in section.blocks:
        name, id = [*attributes, "", ""][:2]
        if label == "Tool call":
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
            raw.setdefault("tool_calls", []).append(call)
        elif label == "Thought":
            raw["reasoning_content"] = text
        else:
            raw["content"] = text if raw["content"] is None else f"{raw['content']}\n\n{text}"
            if label == "Tool result":
                raw["tool_call_id"] = id
    return raw


def _read_messages(text: str) -> Iterator[ReceivedMessage | Skipped]:
    for line, section in _parse_sections(text):
        if section.cut_off:
            yield Skipped(f"line {line}", "the file is cut off inside this message", cut=True)
            continue
        try:
            original = next((block for block in section.blocks if block[0] == "Original"), None)
            if original is None:
                yield read_message(_section_to_message(section), Dialect.OPENAI)
            else:
                yield read_message(json.loads(original[2]), Dialect(original[1][0]))
        except (ValueError, IndexError, RecursionError):
            yield Skipped(f"line {line}", "the message's original is damaged")
        except BadInput as error:
            yield Skipped(error.within(f"line {line}").place, error.cause)


def _parse_sections(text: str) -> list[tuple[int, _Section]]:
    sections: list[tuple[int, _Section]] = []
    lines = enumerate(text.split("\n"), 1)
    label, attributes = "Text", []
    for number, line in lines:
        if match := _MESSAGE.match(line):
            sections.append((number, _Section(match[1])))
        elif match := _LABEL.match(line):
            label, attributes = match[1], _QUOTED.findall(match[2])
        elif line.startswith("```") and sections:
            fence, inside = line.strip(), []
            for _, line in lines:
                if line.rstrip() == fence:
                    break
                inside.append(line)
            else:
                sections[-1][1].cut_off = True
            sections[-1][1].blocks.append((label, attributes, "\n".join(inside)))
    return sections


def _inline_code(text: str) -> str:
    ticks = "`" * (_longest_backtick_run(text) + 1)
    gap = " " * (len(ticks) > 1)
    return f"{ticks}{gap}{shorten(_UNWRITABLE.sub(' ', text), 300)}{gap}{ticks}"


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
