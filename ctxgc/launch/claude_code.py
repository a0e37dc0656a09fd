"""Claude Code, whose settings files overrule the environment."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ctxgc.errors import Refused
from ctxgc.launch import live_files
from ctxgc.launch.agents import Agent, untrusted_upstream

VARIABLE = "ANTHROPIC_BASE_URL"
_PROJECT_FILES = (Path(".claude/settings.local.json"), Path(".claude/settings.json"))


class ClaudeCode(Agent):
    def base_url(self, provider: str) -> str:
        if provider != "anthropic":
            return super().base_url(provider)
        exported = self.environment.get(VARIABLE, "")
        if given := _url_in(self._given_settings()):
            return given
        for path in _PROJECT_FILES:
            if path.resolve() != self._user_file().resolve() and _url_in(_read(path)):
                if not exported:
                    raise untrusted_upstream(path, VARIABLE)
                return exported
        return _url_in(_read(self._user_file())) or exported

    def check_folder(self, provider: str) -> None:
        """It reads no `.env`."""

    def redirect(self, server_url: str, secret: str, stack: ExitStack) -> None:
        super().redirect(server_url, secret, stack)
        given = self._given_settings()
        if not any(map(_url_in, (given, *map(_read, (*_PROJECT_FILES, self._user_file()))))):
            return
        # `--settings` overrules those files. It names a private one, since the URL has the ticket.
        given["env"] = {**given.get("env", {}), VARIABLE: self.environment[VARIABLE]}
        path = stack.enter_context(live_files.publish(f"claude-settings-{os.getpid()}", given))
        if not (places := self.option_values("--settings")):
            self.command[1:1] = ["--settings", str(path)]
        for index in places:
            joined = self.command[index].startswith("--settings=")
            self.command[index] = f"--settings={path}" if joined else str(path)

    def _user_file(self) -> Path:
        return self.home("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"

    def _given_settings(self) -> dict[str, Any]:
        *_, given = "{}", *self.option_values("--settings").values()
        return _parse(given, "--settings") if given.lstrip()[:1] == "{" else _read(Path(given))


def _read(path: Path) -> dict[str, Any]:
    try:
        return _parse(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError:
        return {}


def _parse(text: str, place: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text.strip() or "{}"))
    except (ValueError, TypeError):
        raise Refused(f"{place} is not a JSON object, so the upstream can't be told") from None


def _url_in(settings: dict[str, Any]) -> str:
    variables = settings.get("env")
    return str(variables.get(VARIABLE) or "") if isinstance(variables, dict) else ""
