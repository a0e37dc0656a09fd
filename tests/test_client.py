import re
import subprocess
import sys

import pytest

from ctxgc.client import Client, Error
from ctxgc.formats.thinking import BINDING_BETA
from ctxgc.models import Session
from ctxgc.sessions.collect import collect
from tests.build import OPERATOR, assistant, call, chat, user
from tests.processes import ROOT
from tests.scripted import Provider
from tests.upstream import openai_says


@pytest.fixture
def ctxgc(server, new_token, monkeypatch):
    monkeypatch.setenv("CTXGC_URL", server)
    monkeypatch.setenv("CTXGC_TOKEN", new_token())
    with Client() as client:
        yield client


def test_the_agent_loop_in_the_manual_pins_and_recalls(ctxgc, monkeypatch):
    manual = (ROOT / "docs" / "agents.md").read_text()
    loop = next(
        code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "while" in code
    )
    with Provider() as provider:
        provider.script = [
            openai_says(assistant(None, call("r", "recall", part_ids=[1]))),
            openai_says(assistant("Done.")),
        ]
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        exec(loop, {})
    first, *_, recalled = provider.requests[1]["messages"]
    assert recalled["content"].endswith(first["content"])
    assert Session.objects.get().parts.get(number=1).state == "PINNED"


def test_the_host_methods(ctxgc):
    session = ctxgc.create_session("Chat", format="anthropic")
    session.append(user("Go."), *chat(20, 10))
    assert session.should_compress_context()
    assert not session.should_compress_context(message_limit=41)
    assert session.should_compress_context(message_limit=41, token_limit=100)
    session.set_summary("So far, small talk.")
    assert (session.get_current_summary(), session.should_compress_context()) == (
        "So far, small talk.",
        False,
    )
    session.reset()
    assert session.get_current_summary() is None
    assert session.should_compress_context()
    assert session.context()["messages"] == list(session.history())
    assert "input_schema" in session.get_tools()[0]
    assert "PINNED" in session.get_system_instructions()
    assert session.search("Go")[0].message_id == 1


def test_thinking_is_told_when_a_run_has_changed_what_came_before_it(ctxgc):
    session, thinking = ctxgc.create_session(format="anthropic"), {"type": "adaptive"}
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "s1"}
    use = {"type": "tool_use", "id": "t", "name": "ls", "input": {}}
    answer = user([{"type": "tool_result", "tool_use_id": "t", "content": "a.py"}])
    session.append(user("Go."), *chat(8), assistant([thought, use]), answer)
    assert session.context(thinking=thinking) == session.context() | {"thinking": thinking}
    collect(session.id, OPERATOR, budget=800)
    arguments = session.context(thinking=thinking)
    assert arguments["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert arguments["extra_headers"] == {"anthropic-beta": BINDING_BETA}
    assert thought in arguments["messages"][-2]["content"]
    assert session.context()["messages"][-2]["content"] == [use]


def test_an_error_names_its_field(ctxgc):
    with pytest.raises(Error, match="message_ids: the session has no message 5") as raised:
        ctxgc.create_session().pin(5)
    assert raised.value.status == 422


def test_it_imports_no_django():
    check = "import sys, ctxgc.client; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
