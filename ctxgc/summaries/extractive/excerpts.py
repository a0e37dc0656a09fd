"""The sentences and events in a span that might be worth quoting."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ctxgc.engine.hints import result_failed
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.plain_text import limit_for_scan, shorten
from ctxgc.engine.values import Kind, Message
from ctxgc.summaries.chunks import TextSpan

MAX_QUOTE_CHARS = 260

# Speaker labels, as written in the summary. The next batch reads them back from there.
USER = "User"
REPLY = "Assistant"
REMARK = "Assistant, working"
CALL = "Called"
RESULT = "Result"
EARLIER = "Earlier"

_CODE = re.compile(
    r"^\s*(```|~~~).*?(^\s*\1|\Z)|<function=.*?(</function>|\Z)", re.DOTALL | re.MULTILINE
)
_MARKUP = re.compile(r"^\s*(?:[-*•>]|\d+[.)]|THOUGHT:)\s+|\*\*|</?[a-z_-]+>")
_NOT_PROSE = re.compile(r"^(\s{4}|\t|\s*(\||#{1,6} |\d+[:\t]|[-=_*]{3,}\s*$))")
_JSON = re.compile(r'\s*(?:[\[{\s]*"[^"]*"\s*:|".*",\s*$|[\[\]{}][\s,\[\]{}]*$)')
SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)"
    r"\s+(?=[^a-z])|(?<=[。！？])"
)
_LETTER = re.compile(r"[^\W\d_]")
_ERROR = re.compile(
    r"^\W*(?:E\s+)?((?:[\w.]*(?:Error|Exception)\b|FAILED |fatal:|error\b).*)", re.MULTILINE
)
_TEST_TOTALS = re.compile(
    r"^\W*(\d+ (?:passed|failed|passing|failing)\b[^=\n]*|FAILED \(.*\)"
    r"|Tests?:.*\d+ (?:passed|failed).*)",
    re.MULTILINE,
)
_CHANGING_TOOL = re.compile(
    r"write|edit|create|update|delete|remove|replace|insert|patch|book|cancel|send|issue|modify|set_"
    r"|add_|exchange|return_|refund|transfer|deploy|commit",
    re.IGNORECASE,
)
_CHANGING_COMMAND = re.compile(
    r"^\s*(?:cd \S+ && )?((?:sed -i|cat >|cat <<\S+ >|rm |mv "
    r"|git (?:commit|push|checkout|reset|apply)|(?:pip|npm) install).*)",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class SummaryQuote:
    message: int
    speaker: str
    text: str


def quotes_in(span: TextSpan, acting: bool) -> Iterator[SummaryQuote]:
    """The span's quotable sentences and events. `acting` means that its message calls a tool."""
    part, text, id = span.part, limit_for_scan(span.text), span.message.id
    if part.kind is Kind.TOOL_CALL:
        found = [(CALL, change) for change in _describe_change(part.tool, text)]
    elif span.voice is Voice.OUTPUT or part.kind is Kind.TOOL_RESULT:
        found = [(RESULT, outcome) for outcome in _describe_result(span, text)]
    elif part.kind is not Kind.TEXT:
        found = []
    elif span.voice is Voice.PERSON:
        found = [(speaker_of(span.message), sentence) for sentence in sentences(text)]
    else:
        found = [(REMARK if acting else REPLY, sentence) for sentence in sentences(text)]
        found += [(CALL, command) for command in _CHANGING_COMMAND.findall(text) if acting]
    return (SummaryQuote(id, speaker, shorten(quote, MAX_QUOTE_CHARS)) for speaker, quote in found)


def speaker_of(message: Message) -> str:
    return f"{USER} {shorten(message.author, 30)}".rstrip().replace(":", "")


def sentences(text: str) -> Iterator[str]:
    """The prose in a text: not its code, JSON, tables or headings."""
    lead = ""
    for line in _CODE.sub("", text).split("\n"):
        if _NOT_PROSE.match(line) or _JSON.match(line):
            continue
        line = _MARKUP.sub("", line).strip()
        if len(_LETTER.findall(line)) < len(line) * 0.45:
            continue
        for sentence in filter(None, SENTENCE_END.split(line)):
            # A few words that only introduce what follows mean nothing without it.
            if sentence.endswith((":", "：")) and len(sentence) < 40:
                lead = sentence
            else:
                yield f"{lead} {sentence}".strip()
                lead = ""


def _describe_change(tool: str, text: str) -> Iterator[str]:
    """Describe the call, if it changed something. Other calls are not worth quoting."""
    try:
        arguments = json.loads(text)
    except ValueError:  # the span has only a piece of the JSON
        return
    if not isinstance(arguments, dict):
        arguments = {}
    values = [str(value) for value in arguments.values() if isinstance(value, str | int | float)]
    short = [value for value in values if len(value.split()) == 1]
    reads = any(value in ("view", "read", "list") for value in short)
    if _CHANGING_TOOL.search(tool) and not reads and "todo" not in tool.lower():
        yield f"{tool}({', '.join([value for value in short if len(value) <= 90][:3])})"
    elif isinstance(command := arguments.get("command"), str):
        yield from (shorten(found, 100) for found in _CHANGING_COMMAND.findall(command)[:1])


def _describe_result(span: TextSpan, text: str) -> Iterator[str]:
    source = f"{span.part.tool}: " if span.part.tool else ""
    errors = _ERROR.findall(text) if result_failed(span.part) or "Traceback (" in text else []
    if totals := _TEST_TOTALS.findall(text):
        yield source + totals[-1].strip()
    elif errors or result_failed(span.part):
        yield source + shorten(errors[-1] if errors else _MARKUP.sub(" ", text[:400]), 160)
