"""How a call ended: its exit status and last error, or its closing line."""

import json
import re
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

from ctxgc.engine.keep.authorship import without_harness
from ctxgc.engine.plain_text import shorten, shorten_at_word

# Output up to this length is quoted whole, which works in any language.
MAX_OUTCOME_CHARS = 240
LAST_LINES = 30

_STATUS = re.compile(r"(?:exit|return)(?:ed with)?[ _]?(?:code|status)\W{1,4}(\d{1,3})\b", re.I)
_ERROR = re.compile(
    r"Error:|Exception:|\b(?:(?:error|fatal|panic)(?:\[\w+\])?:|ERROR|FAIL(?:ED)?\b"
    r"|[1-9]\d* (?:failed|errors?)\b)"
)
_STARTS_WITH_ERROR = re.compile(r"\W*(?:error|traceback|fatal|failed|tool_use_error)\b", re.I)
# Lines to skip: harness boilerplate, numbered listings and horizontal rules.
_NOISE = re.compile(
    r"\s*(?:\d+(?:[\t→|]|$)|[\W_]*$|OBSERVATION:$|bash-\$$|\((?:Open file|Current dir)"
    r"|\[(?:Current working|(?:The c|C)ommand (?:finished|completed))"
    r"|Shell cwd was reset|Exit code:? \d+$)"
)
_TAGS = re.compile(
    r"<returncode>\d+</returncode>|</?(?:output\w*|tool_use_error|error|stdout)>|\x1b\[[\d;]*m"
    r"|\[Python [Ii]nterpreter: [^\]]*\]|====+"
)
_PROMPT = re.compile(r"^\w+@[\w.-]+:\S* ?[#$] *$", re.MULTILINE)
_STATUS_KEY = re.compile(r"(?:^|_)(?:status|state|error|errors|success|ok|result|reason|message)$")


class CallOutcome(NamedTuple):
    failed: bool  # a best guess; `text` is more reliable
    status: str  # such as "exit 1", if there is one
    text: str  # quoted from the output


def outcome_of(output: str, arguments: str = "", *, is_error: bool = False) -> CallOutcome:
    output = without_harness(output if len(output) < 20_000 else output[:500] + output[-9_000:])
    if (fields := _json_summary(output, arguments)) is not None:
        return CallOutcome(is_error, "failed" * is_error, fields)
    statuses = _STATUS.findall(output[:60]) or _STATUS.findall(output[-300:])
    status = int(statuses[-1]) if statuses else None
    failed = is_error or bool(status) or (status is None and bool(_STARTS_WITH_ERROR.match(output)))
    lines = _last_lines(_TAGS.sub("", _PROMPT.sub("", output) if "@" in output else output))
    status_text = f"exit {status}" if status is not None else "failed" * failed
    if sum(map(len, lines)) <= MAX_OUTCOME_CHARS:
        return CallOutcome(failed, status_text, " ".join(lines))
    # Skip a bare "FAIL": an earlier line says what failed.
    errors = (line for line in reversed(lines[-LAST_LINES:]) if " " in line and _ERROR.search(line))
    chosen = dict.fromkeys([next(errors, lines[-1]), lines[-1]])
    text = " … ".join(_both_ends(line, MAX_OUTCOME_CHARS // len(chosen)) for line in chosen)
    return CallOutcome(failed, status_text, text)


def _last_lines(output: str) -> list[str]:
    """The lines that say something: all, or enough to show that they are too many to quote."""
    lines, found, chars = output.splitlines(), [], 0
    for line in filterfalse(_NOISE.match, reversed(lines)):
        found.append(line.strip())
        if (chars := chars + len(found[-1])) > MAX_OUTCOME_CHARS and len(found) >= LAST_LINES:
            break
    return found[::-1] or [line.strip() for line in lines if line.strip().isdigit()][-1:]


def _json_summary(output: str, arguments: str) -> str | None:
    """Summarize a JSON object: its status fields, then the values that were not in the call."""
    if output.startswith("{"):
        with suppress(ValueError, RecursionError):
            items = [(k, v) for k, v in json.loads(output).items() if v not in (None, "", [], {})]
            statuses = [item for item in items if _STATUS_KEY.search(item[0].lower())]
            plain = [i for i in items if i not in statuses and not isinstance(i[1], dict | list)]
            new = [(key, value) for key, value in plain if f'"{value}"' not in arguments]
            fields = ", ".join(f"{key}: {value}" for key, value in [*statuses, *new])
            return shorten_at_word(fields, MAX_OUTCOME_CHARS) or None
    return None


def _both_ends(line: str, length: int) -> str:
    """Both ends of a long line: an error starts with its kind, and prose ends with its point."""
    if len(line) <= length:
        return line
    return f"{shorten(line, length // 2)} {line[-length // 2 :].partition(' ')[2]}"
