import json
import tomllib

import pytest

from ctxgc.models import Policy, Session
from tests.build import add, assistant, call, result, rounds, user
from tests.scripted import error

NODE = """[
  // the summary step of a workflow
  {"title": "Summarize", "type": "chatSummarySummarizer", "agentName": "Scribe",
   "minMemoriesPerSummary": 3, "loopIfMemoriesExceed": 4, /* see https://example.com */
   "systemPrompt": "You keep notes. // Not a comment.",
   "prompt": "Old: [CHAT_SUMMARY] New: [LATEST_MEMORIES]",
   "endpointName": "Worker", "preset": "Calm"},
]"""


@pytest.fixture
def session(new_session):
    found = assistant("The build fails because `handler_0` is defined twice.", call("a"))
    return new_session(
        user("Go."), found, result("a", "Twice."), *rounds(11), title="A `run`\n## of files"
    )


def test_summarize_waits_and_needs_no_server(ctxgc, session):
    assert ctxgc("summarize", session.id).out.startswith("Summary version 1 (extractive): payload")
    assert (
        ctxgc("summary", session.id).out.strip()
        in ctxgc("context", session.id).json["messages"][2]["content"]
    )
    assert ctxgc("summarize", session.id).out == "Nothing new to summarize.\n"


def test_summarize_fails_in_one_line_after_its_retries(ctxgc, session, provider, monkeypatch):
    monkeypatch.setattr("ctxgc.summaries.work.INTERACTIVE_PACE", 0)
    provider.default = error(500, "Oops")
    outcome = ctxgc("summarize", session.id)
    assert (outcome.status, len(provider.requests)) == (1, 4)
    assert (
        outcome.err
        == "ctxgc: the summary failed, and no history was lost: the endpoint answered 500: Oops\n"
    )


def test_a_summary_can_be_set_listed_reverted_and_reset(ctxgc, session, tmp_path):
    ctxgc("summarize", session.id)
    (tmp_path / "mine.txt").write_text("By hand.")
    ctxgc("summary", session.id, "--set", tmp_path / "mine.txt")
    assert ctxgc("summary", session.id).out == "By hand.\n"
    ctxgc("summary", session.id, "--revert", 1)
    assert "extractive, newest, in the payload" in ctxgc("summary", session.id, "--versions").out
    ctxgc("summary", session.id, "--reset")
    assert "has no summary" in ctxgc("summary", session.id).err


def test_markdown_files_hold_everything_and_load_back(ctxgc, session, settings, tmp_path):
    settings.WORKING_DIR = tmp_path
    tricky = "```\n## Message 99: user\n\n**Text**\n````\n---\n# ctxgc summary\n"
    odd = user("a\x00\r\n\ud83d") | {"x": 1}
    add(session, user(tricky), assistant(None, call("a`b")), result("a`b", tricky), odd)
    ctxgc("summarize", session.id)
    folder = tmp_path / session.id
    history = (folder / "history.md").read_text()
    assert history == ctxgc("export", session.id, "--format", "markdown").out
    assert f"- Session: `{session.id}`\n" in history
    assert "- Messages: `29`\n" in history

    (folder / "history.md").write_bytes(history.replace("\n", "\r\n").encode("utf-8-sig"))
    loaded, started = (entry["id"] for entry in ctxgc("import", folder, "--json").json["sessions"])
    assert ctxgc("export", loaded).json == ctxgc("export", session.id).json
    assert Session.objects.get(id=loaded).title == "A `run` ## of files"
    assert ctxgc("summary", started).out == ctxgc("summary", session.id).out


def test_a_saved_summary_stays_on_disk_until_it_is_folded_into_the_next_or_purged(
    ctxgc, session, settings, tmp_path
):
    def saved():
        files = (tmp_path / session.id).glob("summary*")
        return {path.name: path.read_text().partition("\n---\n")[2].strip() for path in files}

    settings.WORKING_DIR = tmp_path
    ctxgc("summarize", session.id)
    first = ctxgc("summary", session.id).out.strip()
    (tmp_path / "own.txt").write_text("By hand: tulip-7731.")
    ctxgc("summary", session.id, "--set", tmp_path / "own.txt")
    assert saved() == {"summary.md": first, "summary-2.md": "By hand: tulip-7731."}
    ctxgc("summary", session.id, "--reset")
    assert saved() == {"summary.md": first, "summary-2.md": "By hand: tulip-7731."}

    for start in (20, 30):
        add(session, *rounds(8, start=start))
        ctxgc("summarize", session.id)
    assert saved() == {
        "summary.md": ctxgc("summary", session.id).out.strip(),
        "summary-1.md": first,
        "summary-2.md": "By hand: tulip-7731.",
    }
    (tmp_path / "secret").write_text("tulip-7731")
    ctxgc("purge", "--string-file", tmp_path / "secret", "--yes")
    assert saved()["summary-2.md"] == "By hand: [purged]."


def test_a_history_file_that_is_cut_off_is_refused(ctxgc, session, tmp_path):
    text = ctxgc("export", session.id, "--format", "markdown").out
    (tmp_path / "cut.md").write_text(text[: text.index("## Message 20")])
    assert "says 25 messages, and it has 19" in ctxgc("import", tmp_path / "cut.md").err


def test_a_file_can_be_imported_as_a_sub_agent(ctxgc, session, recording):
    ctxgc("summarize", session.id)
    ctxgc("import", recording, "--parent", session.id)
    assert session.children.get().summary.source == "inherited"


def test_an_exported_policy_imports_unchanged(ctxgc, tmp_path):
    exported = ctxgc("policy", "export", "rolling").out
    (tmp_path / "p.toml").write_text(exported)
    assert ctxgc("policy", "import", tmp_path / "p.toml", "--name", "copy").out == "copy\n"
    assert tomllib.loads(ctxgc("policy", "export", "copy").out) == tomllib.loads(exported) | {
        "name": "copy"
    }


def test_a_context_summarization_table_is_read_over_threshold(ctxgc, tmp_path):
    (tmp_path / "agent settings.toml").write_text(
        "[other]\nx = 1\n[context_summarization]\nkeep_last_n_messages = 4\n"
    )
    assert ctxgc("policy", "import", tmp_path / "agent settings.toml").out == "agent-settings\n"
    expected = Policy.objects.get(name="threshold").settings | {"keep_last_n_messages": 4}
    assert Policy.objects.get(name="agent-settings").settings == expected


def test_a_workflow_node_with_comments_is_read_over_rolling(ctxgc, tmp_path):
    (tmp_path / "flow.json").write_text(NODE)
    outcome = ctxgc("policy", "import", tmp_path / "flow.json")
    assert Policy.objects.get(name="flow").settings == Policy.objects.get(
        name="rolling"
    ).settings | {
        "min_memories_per_summary": 3,
        "loop_if_memories_exceed": 4,
        "system_prompt": "You keep notes. // Not a comment.",
        "custom_summary_prompt": "Old: [CHAT_SUMMARY] New: [LATEST_MEMORIES]",
        "endpoint": "Worker",
        "preset": "Calm",
    }
    assert all(word in outcome.err for word in ("agentName", "'Worker'", "'Calm'"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('custom_summary_prompt = "Sum up."', "needs {messages} or [LATEST_MEMORIES]"),
        ("trigger_fraction = 75", "trigger_fraction: Input should be less than or equal to 1"),
        ("keep_last = 3", "keep_last: no such setting"),
        ("keep_last_n_messages =", "not valid TOML"),
        (json.dumps({"type": "other"}), '0 nodes of type "chatSummarySummarizer"'),
    ],
)
def test_a_faulty_policy_is_refused_with_its_cause(ctxgc, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    assert cause in ctxgc("policy", "import", tmp_path / "bad.toml").err
    assert not Policy.objects.filter(name="bad").exists()


def test_a_policys_summarizer_can_be_tested(ctxgc, provider):
    assert ctxgc("policy", "test").out.startswith("gpt-4o-mini answered")
    provider.default = error(404, "No such model")
    assert ctxgc("policy", "test").err == "ctxgc: the endpoint answered 404: No such model\n"
