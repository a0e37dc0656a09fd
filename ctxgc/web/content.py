"""How a part's text is shown: as prose, as a call's arguments or as output, whole or folded."""

import json
import re
from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from pydantic_core import from_json

from ctxgc.engine.values import Kind, Role
from ctxgc.queries.transcript import ShownPart
from ctxgc.web import markup


@dataclass(frozen=True, slots=True)
class Fold:
    lines: int
    chars: int

    def apply(self, text: str) -> str:
        """Its start, unless folding would hide next to nothing."""
        if text.count("\n") <= self.lines + 2 and len(text) <= self.chars * 1.25:
            return text
        head = "\n".join(text[: self.chars].split("\n")[: self.lines])
        last_gap = max(head.rfind(" "), head.rfind("\n"))
        mid_word = len(head) == self.chars and last_gap > self.chars // 2
        return head[: last_gap + 1] if mid_word else head


PROSE = Fold(lines=24, chars=2_000)
OUTPUT = Fold(lines=6, chars=480)
MOST_FOLDED_ARGUMENTS = 8

_TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# Agents without tool calls put output in user messages, and Markdown would garble it.
_OUTPUT = re.compile(r"\s*(OBSERVATION:|<(returncode|output|tool_response|tool_result)>)")
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_FILE_READ = re.compile(r"(?:read|view|cat|open)\w*\(.*?\.(\w+)[ )]", re.IGNORECASE)
_ARGUMENT_LANGUAGES = {"command": "bash", "cmd": "bash", "sql": "sql", "patch": "diff"}


@dataclass(frozen=True, slots=True)
class Content:
    html: SafeString
    partial: bool  # there is more than it shows


def content_of(part: ShownPart, *, folded: bool) -> Content:
    excerpt = part.excerpt
    text = _TERMINAL_COLOURS.sub("", excerpt.text)
    if excerpt.start or (excerpt.more and not folded):
        return Content(markup.code(text), excerpt.more)  # a stretch has no structure of its own
    if part.kind is Kind.TOOL_CALL and (arguments := _read_arguments(text)) is not None:
        html, partial = _arguments(arguments, folded)
        return Content(html, partial or excerpt.more)
    text = text.rstrip()
    prose = _is_prose(part, text)
    role = part.message.role
    fold = PROSE if role is Role.ASSISTANT or (prose and role is Role.USER) else OUTPUT
    shown = fold.apply(text) if folded else text
    if not shown:
        html = format_html('<p class="nothing">{}</p>', _nothing(part))
    else:
        html = markup.markdown(shown) if prose else markup.code(shown, _language(part, text))
    return Content(html, excerpt.more or shown != text)


def _nothing(part: ShownPart) -> str:
    return part.hint.capitalize() if part.kind is Kind.THOUGHT and part.hint else "No text"


def _is_prose(part: ShownPart, text: str) -> bool:
    output = part.message.role is Role.USER and _OUTPUT.match(text)
    return part.kind in (Kind.TEXT, Kind.THOUGHT) and not output and not _JSON.match(text)


def _language(part: ShownPart, text: str) -> str:
    if _JSON.match(text):
        return "json"
    if text.startswith(("diff --git", "--- ")):
        return "diff"
    read = part.kind is Kind.TOOL_RESULT and _FILE_READ.match(part.hint)
    return read[1] if read else ""


def _read_arguments(text: str) -> dict[str, Any] | None:
    """As many as there are in a text that may be cut short."""
    try:
        arguments = from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _arguments(arguments: dict[str, Any], folded: bool) -> tuple[SafeString, bool]:
    if not arguments:
        return SafeString('<p class="nothing">No arguments</p>'), False
    items = list(arguments.items())[: MOST_FOLDED_ARGUMENTS if folded else None]
    rows, partial = [], len(items) < len(arguments)
    for name, value in items:
        plain = isinstance(value, str) and value
        text = value if plain else json.dumps(value, ensure_ascii=False)
        shown = OUTPUT.apply(text) if folded else text
        partial |= shown != text
        language = _ARGUMENT_LANGUAGES.get(name, "") if plain else "json"
        rows.append((markup.visible(name), markup.code(shown, language)))
    html = format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
    return format_html('<dl class="arguments">{}</dl>', html), partial
