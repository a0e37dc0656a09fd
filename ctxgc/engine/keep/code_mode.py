"""Codex's code mode, in which the model calls its tools from a script that it gives to `exec`."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""
# A string is matched as a whole, so that nothing inside it is taken for a call.
_TOKEN = re.compile(rf"{_STRING}|//[^\n]*|\btools\.(\w+)\(", re.DOTALL)
_FIELD = re.compile(
    rf"""["']?\b(\w+)["']?\s*:\s*({_STRING}|\d+)(?=\s*[,}}])|{_STRING}""", re.DOTALL
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_HEADING = re.compile(r"Script (completed|failed)\nWall time [^\n]*\nOutput:\s*")


def call_in_script(tool: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """The call that a script stands for. Several become one shell command. Others stay as given."""
    script = arguments.get("input")
    return (isinstance(script, str) and tool == "exec" and _read(script)) or (tool, arguments)


def script_output(output: str) -> str:
    """Without its heading, and with each command's result as a shell would show it."""
    if not (heading := _HEADING.match(output)):
        return output
    lines = map(_command_output, output[heading.end() :].splitlines())
    return "\n".join(["Failed:", *lines] if heading[1] == "failed" else lines)


def patched_paths(patch: str) -> list[str]:
    return _PATCHED.findall(patch) if "*** " in patch else []


@lru_cache(maxsize=256)
def _read(script: str) -> tuple[str, Mapping[str, Any]] | None:
    calls = list(_calls(script))
    if len(calls) < 2:
        return calls[0] if calls else None
    return "exec", {"cmd": "\n".join(dict.fromkeys(_as_command(*call) for call in calls))}


def _calls(script: str) -> Iterator[tuple[str, dict[str, str]]]:
    """With the arguments that are written out. A patch is often put in a variable first."""
    tokens = list(_TOKEN.finditer(script))
    calls = [token for token in tokens if token[1]]
    for call, end in zip(calls, [*(each.start() for each in calls[1:]), None], strict=False):
        if call[1] == "apply_patch":
            texts = (_unquoted(token[0]) for token in tokens if "*** " in token[0])
            yield call[1], {"input": "\n".join(texts)}
        else:
            fields = reversed(_FIELD.findall(rest := script[call.end() : end]))
            given = {key: _unquoted(value) for key, value in fields if key}
            yield call[1], given or {"arguments": rest.strip()}


def _as_command(tool: str, arguments: Mapping[str, str]) -> str:
    if tool == "exec_command" and "cmd" in arguments:
        return arguments["cmd"]
    words = patched_paths(arguments["input"]) if tool == "apply_patch" else arguments.values()
    return shlex.join([tool, *words])


def _unquoted(literal: str) -> str:
    if literal.isdecimal():
        return literal
    return _ESCAPE.sub(lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), literal[1:-1])


def _command_output(line: str) -> str:
    if line.startswith('{"chunk_id"'):
        with suppress(ValueError, KeyError, RecursionError):
            result = json.loads(line)
            return f"{result['output']}\nExit code {result['exit_code']}"
    return line
