"""The manual's examples, run as they are written. `tests/test_client.py` runs the agent's loop."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from django.core.management import get_commands, load_command_class

from ctxgc.models import Policy, Session
from tests.build import rounds, user
from tests.docs.manual import examples
from tests.management.conftest import ctxgc, recording  # noqa: F401 - fixtures
from tests.processes import ROOT
from tests.proxy.conftest import token, upstream  # noqa: F401 - fixtures
from tests.upstream import anthropic_says

# ruff: noqa: F811
SHELL = examples("sh")
# These need processes or servers of their own, which their own tests start. Here they are parsed.
SERVICES = {
    "run",
    "stop",
    "serve",
    "worker",
    "beat",
    "migrate",
    "doctor",
    "check",
    "backup",
    "restore",
}
ADDRESS = "http://127.0.0.1:8000"


def commands(script, program):
    """The arguments of each use of a program, without redirections."""
    uses = re.findall(rf"(?:^| ){program} ([^|<>\n]*)", re.sub("#.*", "", script), re.MULTILINE)
    return list(map(shlex.split, uses))


def test_every_block_names_its_language_and_is_well_formed():
    assert examples("") == {}
    assert subprocess.run(["bash", "-n"], input="".join(SHELL.values()), text=True).returncode == 0
    assert all(isinstance(json.loads(text), dict) for text in examples("json").values())


def test_make_has_every_target():
    targets = {arguments[0] for text in SHELL.values() for arguments in commands(text, "make")}
    phony = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    assert {"run", "test"} <= targets <= set(phony.split())


@pytest.fixture
def folder(recording, monkeypatch):
    """The working folder, with the files that the examples name."""
    folder = recording.parent
    recording.write_text(json.dumps({"messages": [user("Go, with hunter2-key."), *rounds(3)]}))
    for name in ("runs", ".claude/projects"):
        (folder / name).mkdir(parents=True)
        shutil.copy(recording, folder / name)
    shutil.make_archive(folder / "chatgpt-export", "zip", folder / "runs")
    (folder / "leaked.txt").write_text("hunter2-key\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(recording.read_bytes())))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.mark.sqlite
@pytest.mark.parametrize("place", [place for place in SHELL if commands(SHELL[place], "ctxgc")])
def test_commands(ctxgc, folder, provider, place):
    session = ctxgc("import", "run.json", "--json").json["sessions"][0]["id"]
    for line in SHELL[place].replace("SESSION", session).splitlines():
        for name, *arguments in commands(line, "ctxgc"):
            if name in SERVICES:
                command = load_command_class(get_commands()[name], name)
                command.create_parser("ctxgc", name).parse_args(arguments)
                continue
            words = (word.replace("~", str(folder)) for word in arguments)
            result = ctxgc(name, *(f for w in words for f in (folder.glob(w) if "*" in w else [w])))
            assert (result.status, bool(result.out)) == (0, True), f"{line}\n{result.err}"
            if output := re.search(r"> ([\w.]+)$", line):
                (folder / output[1]).write_text(result.out)


def test_the_policy_file(ctxgc, tmp_path):
    (text,) = examples("toml").values()
    (tmp_path / "policy.toml").write_text(text)
    assert ctxgc("policy", "import", tmp_path / "policy.toml").out == "support\n"
    assert Policy.objects.get(name="support").settings["trigger_tokens"] == 20_000


@pytest.mark.sqlite
@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_curl_and_the_two_sdks_reach_the_server(server, token, upstream, monkeypatch):
    (curl,) = (text.replace(ADDRESS, server) for text in SHELL.values() if "curl" in text)
    monkeypatch.setenv("TOKEN", token)
    answer = json.loads(subprocess.check_output(["bash", "-c", curl], stderr=subprocess.DEVNULL))
    assert Session.objects.get(id=answer["id"]).budget == 16_000

    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    (code,) = (text for text in examples("python").values() if "/proxy/" in text)
    exec(code.replace(ADDRESS, server).replace("ctxgc_...", token), made := {})
    made["openai"].chat.completions.create(model="m", messages=[user("Hi")])
    upstream.script = [anthropic_says([{"type": "text", "text": "ok"}])]
    made["claude"].messages.create(model="m", max_tokens=9, messages=[user("Hello")])
    assert upstream.paths == ["/v1/chat/completions", "/v1/messages"]
