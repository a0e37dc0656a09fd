import json

import pytest

from ctxgc.engine.values import State
from ctxgc.models import Part, Session
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, call, filler, result, rounds, user


def test_the_table_has_every_policy_at_every_budget_beside_the_baselines(ctxgc, recording):
    policies, budgets = ("--policy", "tracing", "--policy", "restart"), ("--budget", 2000)
    out = ctxgc("replay", recording, *policies, *budgets, "--budget", "3,000").out
    rows = [[cell.strip() for cell in line.split("  ") if cell][:2] for line in out.split("\n")]
    assert rows[1:8] == [
        ["No collection", "-"],
        *([n, b] for b in ("2,000", "3,000") for n in ("Sliding window", "tracing", "restart")),
    ]
    assert "Sliding window at 3,000 loses money" in out
    assert "go by the ratios" in out
    assert not Session.objects.exists()


def test_a_session_scores_as_its_file_does_and_is_left_as_it_was(ctxgc, recording, new_session):
    session = new_session(*json.loads(recording.read_text())["messages"], budget=2000)
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[4])
    before = list(Session.objects.values()), list(Part.objects.values())
    stored = ctxgc("replay", "--session", session.id, "--budget", 3000, "--json").json
    assert (
        stored["results"] == ctxgc("replay", recording, "--budget", 3000, "--json").json["results"]
    )
    assert stored["conversations"][0]["session"] == session.id
    assert (list(Session.objects.values()), list(Part.objects.values())) == before


def test_a_deferred_tool_counts_only_once_it_is_loaded(ctxgc, tmp_path):
    tools = [
        {"name": f"tool_{n}", "description": filler(300), "input_schema": {}, "defer_loading": True}
        for n in range(20)
    ]
    loaded = [{"type": "tool_reference", "tool_name": "tool_3"}]
    messages = [
        user("Open a ticket."),
        assistant([{"type": "tool_use", "id": "a", "name": "ToolSearch", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "a", "content": loaded}]),
        assistant("Found it."),
    ]
    (path := tmp_path / "log.json").write_text(json.dumps({"tools": tools, "messages": messages}))
    results = ctxgc("replay", path, "--budget", 2000, "--json").json["results"]
    assert all(300 < each["peak_tokens"] < 600 for each in results)
    session = ctxgc("import", path, "--json").json["sessions"][0]["id"]
    stored = ctxgc("replay", "--session", session, "--budget", 2000, "--json").json
    assert stored["results"] == results


def test_another_models_prices_and_the_summarizers_are_charged(ctxgc, recording, provider):
    report = ctxgc("replay", recording, "--budget", 3000, "--prices", "gpt-4", "--json").json
    everything, _, tracing = report["results"]
    assert everything["cost"] == pytest.approx(everything["uncached_tokens"] * 30 / 1e6)
    assert 0 < tracing["summarizer_cost"] < tracing["cost"] < everything["cost"]
    assert report["winner"] == {"policy": "tracing", "budget": 3000}
    assert not provider.requests


def test_losses_are_listed_with_their_cause(ctxgc, tmp_path):
    path = tmp_path / "run.json"
    history = [user("Go."), *rounds(20), assistant(filler(200, 0)[600:700])]
    path.write_text(json.dumps({"messages": history}))
    out = ctxgc("replay", path, "--policy", "expiry", "--losses").out
    assert "turn 21, message 42: passage “" in out
    assert "last in message 3, " in out


def lookups(tmp_path, **declared):
    """A run with an instruction, and a call that its name does not show to be a read."""
    path = tmp_path / "run.json"
    asked = [user("Go."), assistant("Now?"), user("Yes, be brief.")]
    history = [*asked, assistant(None, call("a", "stock", item_id="A7")), result("a", "3")]
    tools = [{"type": "function", "function": {"name": "stock", **declared}}]
    path.write_text(json.dumps({"messages": [*history, *rounds(20)], "tools": tools}))
    return path


def test_instructions_questions_and_actions_are_reported_beside_the_names(ctxgc, tmp_path):
    path = lookups(tmp_path)
    _, window, tracing = ctxgc("replay", path, "--budget", 2000, "--json").json["results"]
    for figure in ("instructions", "questions", "actions"):
        assert tracing[figure]["lost"] == 0 < window[figure]["lost"] < window[figure]["needed"]
    assert window["faults"]["request_lost"] == window["instructions"]["lost"]
    out = ctxgc("replay", path, "--policy", "expiry", "--losses").out
    assert "Instructions lost  Questions lost  Actions lost  Names lost" in out
    assert "action stock “A7”, last in message 4, collected by run " in out


def test_a_tool_that_is_declared_to_read_is_scored_as_its_payloads_are_written(ctxgc, tmp_path):
    path = lookups(tmp_path, annotations={"readOnlyHint": True})
    tracing = ctxgc("replay", path, "--budget", 2000, "--json").json["results"][2]
    assert tracing["actions"] == {"needed": 0, "lost": 0}
    written = ctxgc("replay", path, "--budget", 2000, "--payloads", "-")
    assert "- stock" not in written.out
    assert f"{tracing['runs']} runs, largest payload {tracing['peak_tokens']:,}" in written.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a FILE"),
        (["--session", "nope"], "no session has the id 'nope'"),
        (["FILE", "--prices", "mine"], "no prices are known for the model 'mine'"),
        (["FILE", "--budget", 1, "--budget", 2, "--payloads", "-"], "one policy and one budget"),
        (["FILE", "--json", "--payloads", "-"], "not allowed with"),
    ],
)
def test_what_cannot_be_compared_is_refused(ctxgc, recording, arguments, cause):
    result = ctxgc("replay", *(recording if each == "FILE" else each for each in arguments))
    assert (result.status, result.out) == (1, "")
    assert cause in result.err


def test_a_log_with_unknown_or_damaged_lines_is_replayed_as_it_is_imported(ctxgc, tmp_path):
    def line(id, parent, role):
        message = {"role": role, "content": "Hi."}
        fields = {"uuid": id, "parentUuid": parent, "sessionId": "s"}
        return json.dumps({**fields, "type": role, "message": message})

    lines = [
        line("1", None, "user"),
        '{"type": "novel"}',
        "not JSON at all",
        line("2", "1", "assistant"),
    ]
    (folder := tmp_path / "logs").mkdir()
    (folder / "log.jsonl").write_text("\n".join(lines))
    for path in (folder, folder / "log.jsonl"):
        result = ctxgc("replay", path, "--payloads", "-")
        assert (result.status, len(result.out.splitlines())) == (0, 1)
        assert "log.jsonl, line 3: not valid JSON" in result.err
        assert "1 novel" in result.err
