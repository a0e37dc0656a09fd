"""How each real client is started, and which of its tools the scripted model calls."""

import json
import os
import shutil
from pathlib import Path

from tests.clients.model import FIRST, SECOND

INSTALLED = Path(os.environ.get("CLIENTS", "")).resolve()
AGENTS = Path(__file__).parent / "agents"
SUBTASK = "Count the files."


class Client:
    name = ""
    budget = 12_000
    subagents = 0
    hello = None  # what to add to its recipe on the Connect page, for one request

    def __init__(self, folder, provider_url):
        self.home, self.work, self.url = folder / "home", folder / "work", provider_url
        self.home.mkdir(parents=True)
        self.work.mkdir()

    def environment(self):
        """All of it. A request for another host goes to the scripted provider, and fails."""
        root = self.url.removesuffix("/v1")
        path = [INSTALLED / "node_modules/.bin", INSTALLED / "python/bin", os.environ["PATH"]]
        return {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "sk-made-up",
            "ANTHROPIC_BASE_URL": root,
            "ANTHROPIC_API_KEY": "sk-ant-made-up",
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), root),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def is_turn(self, request):
        return bool(request.get("tools"))


class ClaudeCode(Client):
    name, budget = "claude-code", 40_000
    hello = "-p Hello"

    def command(self, prompt, *options):
        return ["claude", "-p", prompt, *options, "--allowedTools", "Read,Bash,Edit,Write,Agent"]

    def commands(self):
        return [self.command(FIRST), self.command(SECOND, "--continue")]

    def calls(self, n):
        path = f"{self.work}/notes/{n:02}.txt"
        read = ("Read", {"file_path": path})
        if n % 10 == 5:
            return [("Bash", {"command": f"cd {self.work} && cat notes/{n:02}.txt"})]
        if n % 10 == 7:
            before = f"{self.work}/notes/{n - 1:02}.txt"
            edit = {"file_path": before, "old_string": "Nothing to report.", "new_string": "Seen."}
            return [read, ("Edit", edit)]
        return [read]


class CompactingClaudeCode(ClaudeCode):
    name, hello = "claude-code-compact", None

    def commands(self):
        first, second = super().commands()
        return [first, self.command("/compact", "--continue"), second]


class RemindingClaudeCode(ClaudeCode):
    """With tasks, a sub-agent, and the reminders that are off by default for its newest model."""

    name, budget = "claude-code-reminders", 45_000
    hello, subagents = None, 1

    def environment(self):
        return super().environment() | {
            "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
            "CLAUDE_CODE_ENABLE_TOKEN_USAGE_ATTACHMENT": "1",
            "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "countdown",
        }

    def is_turn(self, request):
        return super().is_turn(request) and SUBTASK not in str(request["messages"][0])

    def calls(self, n):
        if n == 2:
            return [("ToolSearch", {"query": "select:TaskCreate,TaskUpdate"}), *super().calls(n)]
        if n == 12:
            task = {"description": "Count", "prompt": SUBTASK, "run_in_background": False}
            return [("Agent", task)]
        if n in (4, 20):
            task = {"subject": f"Audit from file {n} on", "description": "Read each file."}
            return [("TaskCreate", task), *super().calls(n)]
        return super().calls(n)


class OlderClaudeCode(RemindingClaudeCode):
    """This model takes no system messages after the first, so reminders are in the user's."""

    name, budget = "claude-code-sonnet", 50_000

    def __init__(self, folder, provider_url):
        """A settings file names the provider, and overrules the environment."""
        super().__init__(folder, provider_url)
        (self.home / ".claude").mkdir()
        variables = {"ANTHROPIC_BASE_URL": self.url.removesuffix("/v1")}
        (self.home / ".claude/settings.json").write_text(json.dumps({"env": variables}))

    def environment(self):
        return super().environment() | {"ANTHROPIC_MODEL": "claude-sonnet-4-6"}


class Codex(Client):
    name, budget = "codex", 24_000
    hello = "exec --skip-git-repo-check Hello"

    def __init__(self, folder, provider_url):
        super().__init__(folder, provider_url)
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(
            f'openai_base_url = "{self.url}"\n'
            'sandbox_mode = "workspace-write"\n'
            "check_for_update_on_startup = false\n"
            "analytics.enabled = false\n"
            "features.plugins = false\n"
        )

    def environment(self):
        return super().environment() | {"CODEX_API_KEY": "sk-made-up"}

    def commands(self):
        start = ["codex", "exec", "--skip-git-repo-check"]
        return [[*start, FIRST], [*start, "resume", "--last", SECOND]]

    def is_turn(self, request):
        return True

    def calls(self, n):
        """Its newest models call tools from scripts."""
        read = f'text(await tools.exec_command({{cmd: "cat notes/{n:02}.txt"}}))'
        patch = f"*** Begin Patch\n*** Add File: report-{n}.md\n+Seen.\n*** End Patch"
        if n % 10 == 7:
            return [("exec", f"const patch = {json.dumps(patch)};\nawait tools.apply_patch(patch)")]
        if n == 9:
            return [("exec", "text(await tools.exec_command({cmd: 'rm notes/99.txt'}))")]
        return [("exec", read)]


class CompactingCodex(Codex):
    """With a provider of its own, and so low a limit that it compacts during its second request."""

    name, hello = "codex-compact", None

    def commands(self):
        own = f'{{name="own", base_url="{self.url}", env_key="OPENAI_API_KEY"}}'
        options = ["-c", "model_provider=own", "-c", f"model_providers.own={own}"]
        first, second = ([*each[:2], *options, *each[2:]] for each in super().commands())
        return [first, [*second[:2], "-c", "model_auto_compact_token_limit=15000", *second[2:]]]

    def is_turn(self, request):
        return "compaction" not in str(request.get("client_metadata"))


class Opencode(Client):
    name, budget = "opencode", 20_000
    hello = "run --model openai/gpt-5.4 Hello"

    def environment(self):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return super().environment() | {f"OPENCODE_DISABLE_{each}": "1" for each in off}

    def commands(self):
        start = ["opencode", "run", "--model", "openai/gpt-5.4"]
        return [[*start, *FIRST.split()], [*start, "--continue", *SECOND.split()]]

    def calls(self, n):
        return [("read", {"filePath": f"{self.work}/notes/{n:02}.txt"})]


class Framework(Client):
    """A small agent in `agents/`, which takes both requests in one process."""

    hello = ""

    def environment(self):
        quiet = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        return super().environment() | quiet

    def commands(self):
        return [["python", str(AGENTS / f"with_{self.name.replace('-', '_')}.py"), FIRST, SECOND]]

    def calls(self, n):
        return [("read_file", {"path": f"notes/{n:02}.txt"})]


class OpenAIAgents(Framework):
    name = "openai-agents"


class PydanticAI(Framework):
    name = "pydantic-ai"


class LangChain(Framework):
    name = "langchain"


class LiteLLM(Framework):
    name = "litellm"


class Vercel(Framework):
    name, provider = "vercel", "openai"

    def commands(self):
        (self.work / "node_modules").symlink_to(INSTALLED / "node_modules")
        script = shutil.copy(AGENTS / "with_vercel.mjs", self.work)
        return [["node", script, self.provider, FIRST, SECOND]]


class VercelWithClaude(Vercel):
    name, provider, budget = "vercel-anthropic", "anthropic", 16_000
    hello = None

    def environment(self):
        return super().environment() | {"ANTHROPIC_BASE_URL": self.url}


CLIENTS = {
    kind.name: kind
    for kind in (
        *(ClaudeCode, CompactingClaudeCode, RemindingClaudeCode, OlderClaudeCode),
        *(Codex, CompactingCodex, Opencode),
        *(OpenAIAgents, PydanticAI, Vercel, VercelWithClaude, LangChain, LiteLLM),
    )
}
