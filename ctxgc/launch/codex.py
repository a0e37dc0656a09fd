"""Codex, which takes its provider from `config.toml` and from `-c` options."""

import json
import subprocess
import tomllib
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.launch.agents import Agent

CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
TICKET_VARIABLE = "X_CTXGC_TOKEN"


class Codex(Agent):
    def base_url(self, provider: str) -> str:
        if provider != "openai":
            return super().base_url(provider)
        if self._provider == "openai":
            url = self._config.get("openai_base_url") or self.environment.get("OPENAI_BASE_URL")
            return str(url or (CHATGPT_URL if self._signed_in_with_chatgpt() else ""))
        url = self._config.get(f"model_providers.{self._provider}.base_url")
        if not url or "--oss" in self.command:
            raise Refused(f"Codex's settings have no base_url for its provider {self._provider}")
        return str(url)

    def check_folder(self, provider: str) -> None:
        """It reads no `.env` from the working folder."""

    def redirect(self, server_url: str, secret: str, stack: ExitStack) -> None:
        super().redirect(server_url, secret, stack)
        # Other users can read a command line, so that only names the variable with the ticket.
        self.environment[TICKET_VARIABLE] = secret
        name, fields = self._provider, dict[str, Any]()
        if name == "openai":  # a built-in provider can't be given headers
            name = "ctxgc"
            fields = {"name": name, "wire_api": "responses", "requires_openai_auth": True}
        fields |= {
            "base_url": server_url + PROVIDERS["openai"].proxy_path,
            "env_http_headers.X-Ctxgc-Token": TICKET_VARIABLE,
            "supports_websockets": False,
        }
        values = {f"model_providers.{name}.{key}": value for key, value in fields.items()}
        values["model_provider"] = name
        # After the user's own, because the last wins.
        at = max(self.option_values("-c", "--config"), default=0) + 1
        options = (("-c", f"{key}={json.dumps(value)}") for key, value in values.items())
        self.command[at:at] = [word for option in options for word in option]

    @property
    def _provider(self) -> str:
        return "oss" if "--oss" in self.command else self._config.get("model_provider", "openai")

    @cached_property
    def _config(self) -> dict[str, Any]:
        """By dotted name, with the profile and the `-c` options applied."""
        home, given = self.home("CODEX_HOME", ".codex"), dict[str, Any]()
        for option in self.option_values("-c", "--config").values():
            key, _, value = (each.strip() for each in option.partition("="))
            try:
                given |= _flatten({key: tomllib.loads(f"value = {value}")["value"]})
            except tomllib.TOMLDecodeError:  # Codex takes it as a string
                given[key] = value
        config = _read(home / "config.toml")
        *_, profile = (config | given).get("profile"), *self._profiles()
        if profile:
            prefix = f"profiles.{profile}."
            config |= {k.removeprefix(prefix): v for k, v in config.items() if k.startswith(prefix)}
            config |= _read(home / f"{profile}.config.toml")
        return config | given

    def _profiles(self) -> list[str]:
        return list(self.option_values("-p", "--profile").values())

    def _signed_in_with_chatgpt(self) -> bool:
        """Codex is asked, so that ctxgc never opens its credentials."""
        if self.environment.get("CODEX_API_KEY") and {"exec", "e"}.intersection(self.command):
            return False
        with suppress(OSError, subprocess.TimeoutExpired):
            status = subprocess.run(
                [self.command[0], "login", "status"],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=30,
            )
            return b"using ChatGPT" in status.stdout + status.stderr
        return False


def _read(path: Path) -> dict[str, Any]:
    try:
        return _flatten(tomllib.loads(path.read_text(errors="replace")))
    except OSError:
        return {}
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{path} can't be read: {error}") from None


def _flatten(table: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in _flatten(value).items()}
        else:
            flat[key] = value
    return flat
