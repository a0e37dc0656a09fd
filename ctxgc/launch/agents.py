"""Where an agent would send its requests, and how to have it send them to the proxy instead."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.launch.servers import last_server_url
from ctxgc.launch.tickets import find_ticket, secret_in_url, with_ticket
from ctxgc.models import Project

# The SDK's own variable, and then those that LangChain, LiteLLM and CAMEL read.
BASE_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_BASE_URL"),
    "anthropic": (
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_URL",
        "ANTHROPIC_API_BASE",
        "ANTHROPIC_API_BASE_URL",
    ),
}


class Agent:
    """Any program that takes its base URLs from the environment. Subclasses know one client."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.command, self.environment = list(command), dict(environment)

    def upstreams(self) -> dict[str, str]:
        """By the provider's name."""
        return {name: _upstream(name, self.base_url(name)) for name in BASE_URL_VARIABLES}

    def base_url(self, provider: str) -> str:
        """The one that the agent is set to use, if any."""
        names = [name for name in BASE_URL_VARIABLES[provider] if self.environment.get(name)]
        urls = {self.environment[name].strip().rstrip("/") for name in names}
        if len(urls) > 1:
            raise Refused(f"{' and '.join(names)} differ; unset those that the agent does not use")
        if not urls:
            self.check_folder(provider)
        return next(iter(urls), "")

    def check_folder(self, provider: str) -> None:
        """Our variable would hide one in `.env`, and its key would go to the wrong provider."""
        names = "|".join(BASE_URL_VARIABLES[provider])
        with suppress(OSError):
            text = Path(".env").read_text(errors="replace")
            if match := re.search(rf"(?m)^\s*(?:export\s+)?({names})[ \t]*=[ \t\"']*http", text):
                raise untrusted_upstream(Path(".env"), match[1])

    def redirect(self, server_url: str, secret: str, stack: ExitStack) -> None:
        """Changes `command` and `environment`. `stack` is left when the agent has ended."""
        for provider, names in BASE_URL_VARIABLES.items():
            url = server_url + with_ticket(PROVIDERS[provider].proxy_path, secret)
            for name in names:
                if name == names[0] or name in self.environment:
                    self.environment[name] = url
        # Claude Code then tells its side calls from its turns. A script may start it too.
        self.environment["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = "1"
        if any(name.lower() in ("http_proxy", "all_proxy") for name in self.environment):
            hosts = self.environment.get("no_proxy") or self.environment.get("NO_PROXY")
            if hosts != "*":
                hosts = ",".join(filter(None, (hosts, urlsplit(server_url).hostname)))
                self.environment |= {"no_proxy": hosts, "NO_PROXY": hosts}

    def option_values(self, *names: str) -> dict[int, str]:
        """The values that the command gives an option, by the index of the word that has each."""
        values = {}
        for index, word in enumerate(self.command):
            if word == "--":
                break
            name, equals, value = word.partition("=")
            if name in names and equals:
                values[index] = value
            elif word in names and index + 1 < len(self.command):
                values[index + 1] = self.command[index + 1]
        return values

    def home(self, variable: str, name: str) -> Path:
        """The client's own folder."""
        return Path(self.environment.get(variable) or Path.home() / name)


def untrusted_upstream(path: Path, variable: str) -> Refused:
    """A folder may be a stranger's checkout, so its files never choose where a key goes."""
    return Refused(
        f"{path} sets {variable}, and ctxgc takes no upstream from this folder's files;"
        f" export {variable} with the base URL that the agent should reach"
    )


def _upstream(provider: str, url: str) -> str:
    if outer := find_ticket(secret_in_url(url)):  # an agent has started this one
        return outer.upstreams[provider]
    url = url.rstrip("/")
    if url.endswith(PROVIDERS[provider].proxy_path) and _is_this_installation(url):
        # It has been reaching its project's upstream, and which project that is can't be told.
        url, *others = {each.upstream(PROVIDERS[provider]) for each in Project.objects.all()}
        if others or not url:
            raise Refused(
                f"{BASE_URL_VARIABLES[provider][0]} is ctxgc's own proxy; unset it, or set it to"
                " the provider's base URL"
            )
    url = url or PROVIDERS[provider].default_url
    if not url.startswith(("http://", "https://")):
        raise Refused(f"the agent's base URL for {provider} must start with http:// or https://")
    return url.removesuffix("/v1") if provider == "anthropic" else url


def _is_this_installation(url: str) -> bool:
    address = last_server_url()
    return bool(address) and url.replace("//localhost:", "//127.0.0.1:").startswith(f"{address}/")
