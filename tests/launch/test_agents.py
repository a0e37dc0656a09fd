import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from ctxgc.errors import Refused
from ctxgc.launch.agents import Agent
from ctxgc.launch.claude_code import ClaudeCode
from ctxgc.launch.codex import CHATGPT_URL, Codex
from ctxgc.launch.tickets import Ticket, issued
from ctxgc.models import Project

SERVER, SECRET, OWN = "http://127.0.0.1:1", "ctxgc_run_abc", "http://127.0.0.1:2"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, data_folder):
    for name in ("home/.claude", "home/.codex", "work/.claude"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


def redirected(agent):
    with ExitStack() as stack:
        agent.redirect(SERVER, SECRET, stack)
    assert SECRET not in str(agent.command)
    return agent


def test_the_upstream_is_the_agents_own_and_not_the_servers(settings):
    settings.UPSTREAMS = {"openai": SERVER, "anthropic": SERVER}
    agent = Agent(["python"], {"OPENAI_API_BASE": f"{OWN}/v1/", "http_proxy": OWN})
    assert agent.upstreams() == {"openai": f"{OWN}/v1", "anthropic": "https://api.anthropic.com"}
    environment = redirected(agent).environment
    assert environment["OPENAI_API_BASE"] == f"{SERVER}/proxy/{SECRET}/openai/v1"
    assert environment["ANTHROPIC_BASE_URL"] == f"{SERVER}/proxy/{SECRET}/anthropic"
    assert environment["NO_PROXY"] == "127.0.0.1"


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"OPENAI_BASE_URL": OWN, "OPENAI_API_BASE": SERVER}, "differ"),
        ({"OPENAI_BASE_URL": "127.0.0.1:2"}, "must start with http"),
        ({"OPENAI_BASE_URL": f"{SERVER}/proxy/openai/v1"}, "ctxgc's own proxy"),
    ],
)
def test_an_upstream_that_cannot_be_told_is_refused(db, settings, environment, cause):
    (settings.DATA_FOLDER / "address").write_text(SERVER)
    with pytest.raises(Refused, match=cause):
        Agent(["python"], environment).upstreams()


def test_an_agent_that_is_set_to_use_the_proxy_keeps_its_projects_upstream(db, settings):
    settings.UPSTREAMS = {"openai": "http://127.0.0.1:3", "anthropic": ""}
    (settings.DATA_FOLDER / "address").write_text(SERVER)
    agent = Agent(["python"], {"OPENAI_BASE_URL": f"{SERVER}/proxy/openai/v1"})
    Project.objects.update(openai_upstream=OWN)
    assert agent.upstreams()["openai"] == OWN
    Project.objects.create(name="team")
    with pytest.raises(Refused, match="ctxgc's own proxy"):
        agent.upstreams()


def test_a_run_inside_a_run_has_the_outer_ones_upstream():
    with issued(Ticket("digest", {"openai": OWN, "anthropic": OWN})) as secret:
        outer = Agent(["python"], {})
        outer.redirect(SERVER, secret, ExitStack())
        assert Agent(["python"], outer.environment).upstreams() == {"openai": OWN, "anthropic": OWN}


def test_the_working_folders_files_never_choose_the_upstream():
    Path(".env").write_text(f"OPENAI_BASE_URL={SERVER}\n")
    Path(".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": SERVER}}))
    for kind, provider in ((Agent, "openai"), (ClaudeCode, "anthropic")):
        variable = f"{provider.upper()}_BASE_URL"
        with pytest.raises(Refused, match=f"export {variable}"):
            kind(["agent"], {}).upstreams()
        assert kind(["agent"], {variable: OWN}).upstreams()[provider] == OWN


def test_claude_codes_settings_give_the_upstream_and_are_overruled_by_a_private_file(home):
    (home / ".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": OWN}}))
    agent = ClaudeCode(["claude", "--settings", '{"model": "m"}'], {"ANTHROPIC_BASE_URL": SERVER})
    assert agent.upstreams()["anthropic"] == OWN
    with ExitStack() as stack:
        agent.redirect(SERVER, SECRET, stack)
        file = Path(agent.command[2])
        env = {"ANTHROPIC_BASE_URL": f"{SERVER}/proxy/{SECRET}/anthropic"}
        assert json.loads(file.read_text()) == {"model": "m", "env": env}
        assert file.stat().st_mode & 0o077 == 0
    assert not file.exists()


def test_codexs_own_provider_keeps_its_name_and_gets_the_proxys_address(home):
    config = f'[profiles.work]\nmodel_provider = "own"\n[model_providers.own]\nbase_url = "{OWN}"'
    (home / ".codex/config.toml").write_text(config)
    agent = Codex(["codex", "-p", "work", "exec", "Go."], {})
    assert agent.upstreams()["openai"] == OWN
    assert f'model_providers.own.base_url="{SERVER}/proxy/openai/v1"' in redirected(agent).command
    assert agent.command[-2:] == ["exec", "Go."]


@pytest.mark.parametrize(
    ("status", "url"), [("ChatGPT", CHATGPT_URL), ("an API key", "https://api.openai.com/v1")]
)
def test_codexs_upstream_follows_its_sign_in(home, status, url):
    (program := home / "codex").write_text(f"#!/bin/sh\necho Logged in using {status} >&2\n")
    program.chmod(0o700)
    assert Codex([str(program)], {}).upstreams()["openai"] == url
