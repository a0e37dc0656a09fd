"""Finding the logs that coding agents keep in this user's home folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctxgc.errors import BadInput
from ctxgc.formats.files import unreadable
from ctxgc.formats.sources import FileContent, InputFile, unpack_file
from ctxgc.imports import opencode_storage

_CLAUDE_CODE_FILES = ("*/*.jsonl", "*/*/subagents/**/agent-*.jsonl")
_CODEX_FILES = tuple(
    f"{folder}/**/rollout-*{suffix}"
    for folder in ("sessions", "archived_sessions")
    for suffix in (".jsonl", ".jsonl.zst")
)
_GEMINI_FILES = ("*/chats/**/*.json", "*/chats/**/*.jsonl")


@dataclass(frozen=True, slots=True)
class LocalLog:
    changed: float  # in seconds since 1970
    read: Callable[[], Iterator[FileContent]]


@dataclass(frozen=True, slots=True)
class AgentLogs:
    agent: str
    place: Path
    logs: list[LocalLog]
    fault: str = ""  # why they could not be listed


def find_local_logs() -> list[AgentLogs]:
    """An entry for each place that was searched, even if it has no logs."""
    claude = _folder("CLAUDE_CONFIG_DIR", ".claude") / "projects"
    gemini = _folder("GEMINI_CLI_HOME", "")
    sandboxed = _files("Gemini CLI", gemini / ".cache/.gemini/tmp", _GEMINI_FILES)  # on macOS
    return [
        _files("Claude Code", claude, _CLAUDE_CODE_FILES),
        _files("Codex", _folder("CODEX_HOME", ".codex"), _CODEX_FILES),
        _files("Gemini CLI", gemini / ".gemini/tmp", _GEMINI_FILES),
        *([sandboxed] if sandboxed.logs else []),
        *_opencode(_folder("XDG_DATA_HOME", ".local/share") / "opencode"),
    ]


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def _files(agent: str, folder: Path, patterns: tuple[str, ...]) -> AgentLogs:
    logs = []
    try:
        with suppress(FileNotFoundError):
            next(folder.iterdir(), None)  # `glob` takes a folder that is closed to us for empty
        paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    except OSError as error:
        return AgentLogs(agent, folder, [], unreadable(error).cause)
    for path in paths:
        with suppress(OSError):  # its agent may have just removed it
            if path.is_file() and (stat := path.stat()).st_size:
                file = InputFile(str(path), path.name)
                logs.append(LocalLog(stat.st_mtime, partial(unpack_file, file, path)))
    return AgentLogs(agent, folder, logs)


def _opencode(folder: Path) -> list[AgentLogs]:
    """Its older files stay behind when it moves to a database. A session counts only once."""
    named = os.environ.get("OPENCODE_DB")
    try:  # a build from another channel has its own, such as opencode-dev.db
        databases = [folder / named] if named else sorted(folder.glob("opencode*.db"), reverse=True)
    except OSError as error:
        return [AgentLogs("opencode", folder, [], unreadable(error).cause)]
    found: list[AgentLogs] = []
    seen: set[str] = set()
    for place in filter(os.path.exists, [*databases, folder / "storage"]):
        try:
            sessions = [s for s in opencode_storage.list_sessions(place) if s.id not in seen]
        except BadInput as error:
            found.append(AgentLogs("opencode", place, [], error.cause))
            continue
        seen.update(session.id for session in sessions)
        if logs := [LocalLog(session.changed, session.read) for session in sessions]:
            found.append(AgentLogs("opencode", place, logs))
    return found or [AgentLogs("opencode", folder / (named or ""), [])]
