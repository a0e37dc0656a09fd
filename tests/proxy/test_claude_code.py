"""The shapes that Claude Code 2.1 sends, in small. `make test-clients` runs the client itself."""

import json

import pytest
from django.forms import model_to_dict

from ctxgc.models import Exchange, Session
from tests.build import assistant, filler, system, user
from tests.upstream import anthropic_says

pytestmark = pytest.mark.sqlite  # they are about the wire, which no database changes

MARK = {"cache_control": {"type": "ephemeral"}}
HEADERS = {"X-Claude-Code-Session-Id": "77f61f98", "X-Ctxgc-Budget": "6000"}
TASK = "Audit the notes."


def text(words, **more):
    return {"type": "text", "text": words, **more}


def reminder(words):
    return f"<system-reminder>\n{words}\n</system-reminder>"


class ClaudeCode:
    def __init__(self, http, upstream):
        self.http, self.upstream = http, upstream
        self.messages = [
            user([text(reminder("Sign your commits.")), text(TASK)]),
            system([text(f"# Environment\n{filler(200)}")]) | {"output_config": {"effort": "low"}},
        ]

    def post(self, messages, path="messages", **headers):
        *earlier, last = messages
        last = last | {"content": [*last["content"][:-1], last["content"][-1] | MARK]}
        body = {
            "model": "claude-opus-5-6",
            "system": [
                text("cc_version=2.1"),
                text("You are an agent.", **MARK),
                text("Go.", **MARK),
            ],
            "tools": [{"name": "Read", "input_schema": {"type": "object"}}],
            "messages": [*earlier, last],
        }
        url = f"/proxy/anthropic/v1/{path}?beta=true"
        assert self.http.post(url, json=body, headers=HEADERS | headers).status_code == 200
        return self.upstream.requests[-1]

    def step(self, n):
        call = {"type": "tool_use", "id": f"toolu_{n:020}", "name": "Read", "input": {"n": n}}
        self.upstream.script = [anthropic_says([call])]
        sent = self.post(self.messages)
        output = filler(300, n)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        gauge = system([text(f"Token usage: {n}00/180000; {900 - n}00 remaining")])
        self.messages += [assistant([call]), user([result]), gauge]
        return sent


@pytest.fixture
def claude(http, upstream):
    claude = ClaudeCode(http, upstream)
    for n in range(24):
        claude.sent = claude.step(n)
    return claude


def test_its_opening_stays_cached_and_its_gauges_do_not_pile_up(claude):
    messages, sent = claude.sent["messages"], json.dumps(claude.sent)
    assert [at for at, m in enumerate(messages) if "cache_control" in str(m)][:-1] == [1]
    assert sent.count('"cache_control"') == 4
    assert sent.count("Token usage") < 12


def test_a_count_is_of_the_collected_payload_and_changes_nothing(claude, upstream):
    before = model_to_dict(Session.objects.get()), Exchange.objects.count()
    upstream.default = 200, {"input_tokens": 9}
    counted = claude.post(claude.messages, "messages/count_tokens")
    file = [user([text(filler(9_000))])]  # it counts a file before it reads one
    assert claude.post(file, "messages/count_tokens")["messages"][0]["content"][0][
        "text"
    ] == filler(9_000)
    assert (model_to_dict(Session.objects.get()), Exchange.objects.count()) == before
    assert upstream.paths[-1] == "/v1/messages/count_tokens?beta=true"
    assert len(counted["messages"]) < len(claude.messages) / 2
    assert counted == claude.step(24)


def test_its_compaction_keeps_the_last_reply_and_the_session(claude, upstream):
    done, summary = [text("The audit is done.")], filler(120, 77)
    upstream.script = [
        anthropic_says(done),
        anthropic_says([text(f"<summary>{summary}</summary>")]),
    ]
    claude.post(claude.messages)
    asking = user([*claude.messages[-2]["content"], text("Respond with TEXT ONLY: a summary.")])
    claude.post([*claude.messages[:-2], asking], **{"X-Claude-Code-Request-Class": "compaction"})
    claude.messages = [
        user(f"This session is being continued from a previous conversation.\nSummary:\n{summary}"),
        system([]) | {"output_config": {"effort": "low"}},
        assistant(done),
        user([text("<command-name>/compact</command-name>"), text("Now check them again.")]),
    ]
    for n in range(30, 50):
        sent = json.dumps(claude.step(n))
        assert "Now check them again." in sent
        assert "TEXT ONLY" not in sent
    assert Session.objects.get().runs.filter(kind="compaction").count() == 1
