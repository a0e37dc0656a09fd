"""How a part's text is shown: as prose, as a call's arguments or as output, whole or folded."""

import json
import re
from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from pydantic_core import from_json

from ctxgc.engine.values import Kind, Role
from ctxgc.web.transcript import markup
from ctxgc.web.transcript.rows import ShownPart


@dataclass(frozen=True, slots=True)
class FoldLimit:
    lines: int
    chars: int

    def apply(self, text: str) -> str:
        """The start of the text, or all of it if little would be hidden."""
        if text.count("\n") <= self.lines + 2 and len(text) <= self.chars * 1.25:
            return text
        head = "\n".join(text[: self.chars].split("\n")[: self.lines])
        last_gap = max(head.rfind(" "), head.rfind("\n"))
        mid_word = len(head) == self.chars and last_gap > self.chars // 2
        return head[: last_gap + 1] if mid_word else head


PROSE_FOLD = FoldLimit(lines=24, chars=2_000)
OUTPUT_FOLD = FoldLimit(lines=6, chars=480)
MAX_FOLDED_ARGUMENTS = 8

_TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# Agents without tool calls put output in user messages, and Markdown would garble it.
_TOOL_OUTPUT = re.compile(r"\s*(OBSERVATION:|<(returncode|output|tool_response|tool_result)>)")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_FILE_READ = re.compile(r"(?:read|view|cat|open)\w*\(.*?\.(\w+)[ )]", re.IGNORECASE)
_ARGUMENT_LANGUAGES = {"command": "bash", "cmd": "bash", "sql": "sql", "patch": "diff"}


@dataclass(frozen=True, slots=True)
class RenderedPart:
    html: SafeString
    partial: bool  # some of the text is not shown


def render_part(part: ShownPart, *, folded: bool) -> RenderedPart:
    excerpt = part.excerpt
    text = _TERMINAL_COLOURS.sub("", excerpt.text)
    if excerpt.start or (excerpt.more and not folded):
        return RenderedPart(
            markup.code(text), excerpt.more
        )  # a slice from a long text can't be parsed
    if part.kind is Kind.TOOL_CALL and (arguments := _parse_arguments(text)) is not None:
        html, partial = _render_arguments(arguments, folded)
        return RenderedPart(html, partial or excerpt.more)
    text = text.rstrip()
    prose = _is_prose(part, text)
    role = part.message.role
    fold = PROSE_FOLD if role is Role.ASSISTANT or (prose and role is Role.USER) else OUTPUT_FOLD
    shown = fold.apply(text) if folded else text
    if not shown:
        label = part.hint.capitalize() if part.kind is Kind.THOUGHT and part.hint else "No text"
        html = format_html('<p class="nothing">{}</p>', label)
    else:
        html = markup.markdown(shown) if prose else markup.code(shown, _guess_language(part, text))
    return RenderedPart(html, excerpt.more or shown != text)


def _is_prose(part: ShownPart, text: str) -> bool:
    output = part.message.role is Role.USER and _TOOL_OUTPUT.match(text)
    return part.kind in (Kind.TEXT, Kind.THOUGHT) and not output and not _JSON_START.match(text)


def _guess_language(part: ShownPart, text: str) -> str:
    if _JSON_START.match(text):
        return "json"
    if text.startswith(("diff --git", "--- ")):
        return "diff"
    read = part.kind is Kind.TOOL_RESULT and _FILE_READ.match(part.hint)
    return read[1] if read else ""


def _parse_arguments(text: str) -> dict[str, Any] | None:
    """Parse a call's JSON arguments. The text may be truncated."""
    try:
        arguments = from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _render_arguments(arguments: dict[str, Any], folded: bool) -> tuple[SafeString, bool]:
    if not arguments:
        return SafeString('<p class="nothing">No arguments</p>'), False
    items = list(arguments.items())[: MAX_FOLDED_ARGUMENTS if folded else None]
    rows, partial = [], len(items) < len(arguments)
    for name, value in items:
        plain = isinstance(value, str) and value
        text = value if plain else json.dumps(value, ensure_ascii=False)
        shown = OUTPUT_FOLD.apply(text) if folded else text
        partial |= shown != text
        language = _ARGUMENT_LANGUAGES.get(name, "") if plain else "json"
        rows.append((markup.visible(name), markup.code(shown, language)))
    html = format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
    return format_html('<dl class="arguments">{}</dl>', html), partial
