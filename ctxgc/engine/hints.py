"""Hints: a few words that describe a part, for stubs, the index and the console."""

import re

from ctxgc.engine.plain_text import part_text, shorten
from ctxgc.engine.running_calls import has_failed
from ctxgc.engine.values import Kind, Part

HINT_CHARS = 64

_WRAPPING = re.compile(r"</?[\w-]+>|^OBSERVATION:|^[`~]{3,}\w*", re.MULTILINE)
_PARTIAL_NAME = re.compile(r"^[^/\s]*[/\s]")
_FAILED = re.compile(
    r"\A\W*(error|traceback|fatal|exception)\b|\b(exit|return) ?(code|status)\W{1,3}[1-9]",
    re.IGNORECASE,
)


def hint_for(part: Part, call: Part | None = None) -> str:
    """The part's first words or, for a tool result, the tool, its arguments and the outcome."""
    if part.kind is Kind.TOOL_CALL:
        return _describe_call(part, HINT_CHARS)
    if part.kind is Kind.TOOL_RESULT:
        outcome = _describe_result(part)
        room = HINT_CHARS - len(outcome) - 3
        source = _describe_call(call, room) if call else part.tool or "tool"
        return f"{source} → {outcome}"
    if part.seal and not part.text:
        return "encrypted reasoning"
    return shorten(_WRAPPING.sub(" ", part.text[:1000]), HINT_CHARS)


def result_failed(result: Part) -> bool:
    return has_failed(result) or bool(_FAILED.search(result.text[:200]))


def _describe_call(call: Part, length: int) -> str:
    name = shorten(call.tool, 32)
    arguments = " ".join(part_text(call)[:400].split())
    room = max(16, length - len(name) - 2)
    if len(arguments) > 3 * room:
        arguments = shorten(arguments, room)
    elif len(arguments) > room:
        # The target of a short command or a path is usually at its end.
        start = room // 3
        end = _PARTIAL_NAME.sub("", arguments[start - room :], count=1)
        arguments = f"{arguments[:start]}…{end or arguments[start + 1 - room :]}"
    return f"{name}({arguments})"


def _describe_result(result: Part) -> str:
    text = result.text.strip()
    if result_failed(result):
        return "failed"
    if not text:
        return "media" if result.body_tokens else "no output"
    lines = text.count("\n") + 1
    return f"{lines} lines" if lines > 1 else shorten(text, 20)
