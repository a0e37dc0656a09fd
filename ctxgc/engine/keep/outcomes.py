"""How a call ended: its exit status and last error, or its closing line."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from ctxgc.engine.keep.authorship import without_harness
from ctxgc.engine.prose import shorten, shorten_at_word

# Output this short is its own outcome, whatever its language.
WHOLE_CHARS = 240
LAST_LINES = 30

_STATUS = re.compile(r"(?:exit|return)(?:ed with)?[ _]?(?:code|status)\W{1,4}(\d{1,3})\b", re.I)
_ERROR = re.compile(
    r"\b(?:\w*(?:Error|Exception):|(?:error|fatal|panic)(?:\[\w+\])?:|ERROR|FAIL(?:ED)?\b"
    r"|[1-9]\d* (?:failed|errors?)\b)"
)
_FAILS_AT_ONCE = re.compile(r"\W*(?:error|traceback|fatal|failed|tool_use_error)\b", re.I)
# What a harness adds to every output, lines of a listing, and rules.
_NOISE = re.compile(
    r"\s*(?:\d+(?:[\t→|]|$)|[\W_]*$|OBSERVATION:$|bash-\$$|\((?:Open file|Current dir)"
    r"|\[(?:Current working|(?:The c|C)ommand (?:finished|completed))"
    r"|Shell cwd was reset|Exit code:? \d+$)"
)
_TAGS = re.compile(
    r"<returncode>\d+</returncode>|</?(?:output\w*|tool_use_error|error|stdout)>|\x1b\[[\d;]*m"
    r"|\[Python [Ii]nterpreter: [^\]]*\]|^\w+@[\w.-]+:\S* ?[#$] *$|={4,}",
    re.MULTILINE,
)
_TELLING_KEY = re.compile(r"(?:^|_)(?:status|state|error|errors|success|ok|result|reason|message)$")


class Outcome(NamedTuple):
    failed: bool  # as far as is known; the text is what counts
    status: str  # such as "exit 1", if there is one
    text: str  # words of the output


def outcome_of(output: str, arguments: str = "", *, is_error: bool = False) -> Outcome:
    output = without_harness(output if len(output) < 20_000 else output[:500] + output[-9_000:])
    if (fields := _fields(output, arguments)) is not None:
        return Outcome(is_error, "failed" * is_error, fields)
    statuses = _STATUS.findall(output[:60]) or _STATUS.findall(output[-300:])
    status = int(statuses[-1]) if statuses else None
    failed = is_error or bool(status) or (status is None and bool(_FAILS_AT_ONCE.match(output)))
    lines = _TAGS.sub("", output).splitlines()
    lines = [line.strip() for line in lines if not _NOISE.match(line)] or [
        line.strip() for line in lines if line.strip().isdigit()
    ][-1:]
    said = f"exit {status}" if status is not None else "failed" * failed
    if sum(map(len, lines)) <= WHOLE_CHARS:
        return Outcome(failed, said, " ".join(lines))
    # A last line that says no more than "FAIL" leaves it to one before it to say what did.
    errors = [line for line in lines[-LAST_LINES:] if _ERROR.search(line) and " " in line]
    chosen = dict.fromkeys([*errors[-1:], lines[-1]])
    return Outcome(
        failed, said, " … ".join(_end(line, WHOLE_CHARS // len(chosen)) for line in chosen)
    )


def _fields(output: str, arguments: str) -> str | None:
    """Of a JSON object, the fields that say how it went, then those that are not the call's."""
    if output.startswith("{"):
        with suppress(ValueError, RecursionError):
            items = [(k, v) for k, v in json.loads(output).items() if v not in (None, "", [], {})]
            telling = [item for item in items if _TELLING_KEY.search(item[0].lower())]
            plain = [i for i in items if i not in telling and not isinstance(i[1], dict | list)]
            new = [(key, value) for key, value in plain if f'"{value}"' not in arguments]
            fields = ", ".join(f"{key}: {value}" for key, value in [*telling, *new])
            return shorten_at_word(fields, WHOLE_CHARS) or None
    return None


def _end(line: str, length: int) -> str:
    """Both ends of a long line: an error starts with its kind, and prose ends with its point."""
    if len(line) <= length:
        return line
    return f"{shorten(line, length // 2)} {line[-length // 2 :].partition(' ')[2]}"
