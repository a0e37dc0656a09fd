"""The agent's steps: each call with its result, its target, and what it may have changed."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice, joined_text
from ctxgc.engine.keep.code_mode import call_in_script, patched_paths, script_output
from ctxgc.engine.keep.outcomes import CallOutcome, outcome_of
from ctxgc.engine.keep.shell import Effect, analyze_command, command_outline
from ctxgc.engine.plain_text import shorten_at_word, shorten_middle
from ctxgc.engine.running_calls import has_failed
from ctxgc.engine.values import Kind, Message, Part, Role

TARGET_CHARS = 140
MAX_PATH_STEPS = 32  # paths are compared by this many of their last names

# Harnesses' own words, which do not change with the person's language.
_REFUSED = re.compile(
    r"\W*(?:\w+: )?(?:the )?(?:(?:user|operator|human) (?:has )?(?:doesn't want|does not want"
    r"|declined|denied|rejected|refused|cancell?ed|chose not|did not (?:allow|approve))"
    r"|[\w ]{0,40}(?:rejected|denied|declined|cancell?ed|aborted) by (?:the )?user"
    r'|status":"denied","(?:feedback|message":"The user))',
    re.IGNORECASE,
)
_PATH_KEY = re.compile(r"(?:^|_)(?:path|file|filename)$")
_ID_KEY = re.compile(r"(?:^|_)id$")
_EDITOR = re.compile(r"write|edit|replace|patch|insert|(?:create|delete|move)_(?:file|dir)")
_SHELL = re.compile(r"bash|shell|terminal|command|cmd|exec|^run$|^sh$")
# `get_or_create_user` matches the read-only pattern `get_*`, but writes.
_CHANGING_WORD = re.compile(r"_(?:and|or|then)_")
_FENCED = re.compile(r"^\s*(```|~~~)[\w-]*\n(.*?)\n\s*\1\s*$", re.MULTILINE | re.DOTALL)
_TAGGED = re.compile(r"^\s*<(?:function=)?(?!thinking)([\w-]+)>", re.MULTILINE)
_PARAMETER = re.compile(r"<(?:parameter=)?(\w+)>(.*?)</(?:parameter|\1)>", re.DOTALL)


@dataclass(frozen=True)
class ToolStep:
    tool: str
    arguments: Mapping[str, Any]
    call: tuple[Part, ...]  # several, where the call is written as text
    result: tuple[Part, ...]
    message: int
    read_only: bool = False  # by the tool's name or its declaration

    @property
    def id(self) -> int:
        return self.call[-1].id

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple([part.id for part in self.call + self.result])

    @cached_property
    def output(self) -> str:
        return script_output(joined_text(self.result))

    @cached_property
    def outcome(self) -> CallOutcome:
        is_error = any(map(has_failed, self.result))
        return outcome_of(self.output, self.call[0].text, is_error=is_error)

    @property
    def refused(self) -> bool:
        """Whether the person did not allow the call."""
        return bool(_REFUSED.match(self.output[:200]))

    @cached_property
    def command(self) -> str:
        """The shell command, if that is what the tool runs."""
        given = self.arguments.get("command") or self.arguments.get("cmd") or ""
        if isinstance(given, list):
            given = given[-1] if given[1:2] in (["-lc"], ["-c"]) else " ".join(map(str, given))
        return str(given) if _SHELL.search(snake_case(self.tool)) else ""

    @cached_property
    def effect(self) -> Effect:
        if self.read_only or self.arguments.get("command") == "view":
            return Effect.NONE
        if self.command:
            return analyze_command(self.command)[0]
        if self.paths and _EDITOR.search(snake_case(self.tool)):
            return Effect.FILES
        return Effect.UNKNOWN if _SHELL.search(snake_case(self.tool)) else Effect.OUTSIDE

    @cached_property
    def paths(self) -> list[str]:
        texts = [value for value in self.arguments.values() if isinstance(value, str)]
        patched = [path for text in texts for path in patched_paths(text)]
        return patched or self._values(_PATH_KEY)

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The files or records that it reads or changes."""
        if self.command and not self.paths:
            return analyze_command(self.command)[1]
        return frozenset(self.paths or self._values(_ID_KEY)[:1])

    @cached_property
    def target(self) -> str:
        """A one-line description of its target: the paths, the command or the arguments."""
        if self.paths and (self.effect is Effect.FILES or self.command):
            return ", ".join(self.paths)
        if self.command:
            target = shorten_middle(command_outline(self.command), TARGET_CHARS)
            unnamed = sorted(path for path in self.subjects if path not in target)
            return target + (f" [{', '.join(unnamed[:3])}]" if unnamed else "")
        # Ids first, and then the short values, which are amounts, addresses and choices.
        given = {k: v for k, v in self.arguments.items() if v not in ("", None)}
        values = {k: shorten_at_word(_flatten(v), 60) for k, v in given.items()}
        keys = sorted(given, key=lambda k: (not _ID_KEY.search(snake_case(k)), len(values[k]) > 30))
        return shorten_at_word(", ".join(f"{key}={values[key]}" for key in keys), TARGET_CHARS)

    def _values(self, key: re.Pattern[str]) -> list[str]:
        items = self.arguments.items()
        return [str(v) for k, v in items if isinstance(v, str | int) and key.search(snake_case(k))]


def steps_of(heap: Heap, voice: Mapping[int, Voice]) -> Iterator[ToolStep]:
    for message, following in zip_longest(heap.messages, heap.messages[1:]):
        actions = [part for part in message.parts if voice[part.id] is Voice.ACTION]
        for call in (part for part in actions if part.kind is Kind.TOOL_CALL):
            tool, arguments = call_in_script(call.tool, json.loads(call.text) if call.text else {})
            result = tuple(part for part in heap.groups[call.group] if part is not call)
            yield ToolStep(tool, arguments, (call,), result, message.id, _is_read_only(heap, tool))
        if actions and actions[0].kind is Kind.TEXT:
            yield _parse_text_call(heap, message, following)


def tool_matches(tool: str, patterns: Iterable[str]) -> bool:
    """Whether the tool matches a pattern, as `TodoWrite` or `todo_write`, with any MCP prefix."""
    return _matches(tool, tuple(patterns))


@lru_cache(maxsize=4_096)
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|[-. ]", "_", name).lower()


def same_subject(one: Iterable[str], other: Iterable[str]) -> bool:
    """Whether they share a file or record. A relative path matches an absolute one ending in it."""
    ours, theirs = (list(map(path_endings, each)) for each in (one, other))
    return any(a[0] in b or b[0] in a for a in ours for b in theirs)


def path_endings(subject: str) -> list[str]:
    """For `./src/app/a.py`: `src/app/a.py`, `app/a.py` and `a.py`."""
    steps = subject.removeprefix("./").lstrip("/").split("/")[-MAX_PATH_STEPS:]
    return ["/".join(steps[start:]) for start in range(len(steps))]


@lru_cache(maxsize=4_096)
def _matches(tool: str, patterns: tuple[str, ...]) -> bool:
    names = {tool.lower(), snake_case(tool), snake_case(tool.rpartition("__")[2])}
    spellings = (each for pattern in patterns for each in (pattern.lower(), snake_case(pattern)))
    return any(fnmatchcase(name, spelling) for spelling in spellings for name in names)


def _is_read_only(heap: Heap, tool: str) -> bool:
    patterns = heap.policy.read_only
    if tool in patterns:
        return True
    by_name = tool_matches(tool, patterns) and not _CHANGING_WORD.search(snake_case(tool))
    return heap.declared_read_only.get(tool, by_name)


def _parse_text_call(heap: Heap, message: Message, following: Message | None) -> ToolStep:
    call = tuple(part for part in message.parts if part.kind is Kind.TEXT)
    answered = following and following.id == message.id + 1 and following.role is Role.USER
    result = following.parts if following and answered else ()
    text = joined_text(call)
    tool, arguments = "command", {"command": text.rpartition("Action:")[2]}
    if (tag := _TAGGED.search(text)) and (found := _PARAMETER.findall(text[tag.end() :])):
        tool, arguments = tag[1], {key: value.strip() for key, value in found}
    elif fenced := _FENCED.findall(text):
        arguments = {"command": fenced[-1][1]}
    return ToolStep(tool, arguments, call, result, message.id, _is_read_only(heap, tool))


def _flatten(value: Any) -> str:
    """The values in a list or an object, without their keys."""
    if isinstance(value, dict | list):
        items: Sequence[Any] = [*value.values()] if isinstance(value, dict) else value
        return " ".join(map(_flatten, items[:20]))
    return str(value)
