import io
import json
import sqlite3
import sys
from contextlib import closing

import pytest

from ctxgc.formats.packing import zstd
from ctxgc.lab.work import run_next_experiment
from ctxgc.launch.servers import announced
from ctxgc.models import Experiment, Session

VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME", "OPENCODE_DB")
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id, title, parent_id, directory, time_created, time_updated);
    CREATE TABLE message (id, session_id, time_created, data);
    CREATE TABLE part (id, message_id, session_id, data);
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, settings):
    (home := tmp_path / "my home?").mkdir()
    settings.DATA_FOLDER = tmp_path
    monkeypatch.setenv("HOME", str(home))
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return home


def write(path, *values, pack=bytes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack("".join(json.dumps(value) + "\n" for value in values).encode()))


def claude_code(folder):
    said = {"sessionId": "c", "type": "user", "message": {"content": "Claude"}}
    reply = said | {"type": "assistant", "message": {"content": "Done."}}
    log = [said | {"uuid": "1", "parentUuid": None}, reply | {"uuid": "2", "parentUuid": "1"}]
    write(folder / "projects/-app/c.jsonl", *log, {"type": "last-prompt"})
    child = log[0] | {"isSidechain": True, "agentId": "a", "message": {"content": "Child"}}
    write(folder / "projects/-app/c/subagents/agent-a.jsonl", child)
    write(folder / "projects/-app/c/subagents/journal.jsonl", {"type": "started"})


def codex(folder):
    for title, name, pack in (
        ("Codex", "sessions/2026/01/02/rollout-a.jsonl", bytes),
        ("Archived", "archived_sessions/rollout-b.jsonl.zst", zstd.compress),
    ):
        item = {"type": "response_item", "payload": {"role": "user", "content": title}}
        write(folder / name, {"type": "session_meta", "payload": {"id": title}}, item, pack=pack)
    write(folder / "history.jsonl", {"text": "Codex"})


def gemini_cli(folder):
    header, project = {"sessionId": "g", "projectHash": "p"}, folder / ".gemini/tmp/app"
    said = {"id": "1", "type": "user", "content": "Gemini"}
    write(project / "chats/session-1.jsonl", header, said)
    old = header | {"sessionId": "h", "messages": [said | {"content": "Older"}]}
    write(project / "chats/session-2.json", old)
    write(project / "logs.json", [{"message": "Gemini"}])


def opencode_database(path):
    """Returns the open connection, with its rows still in the write-ahead log."""
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(SCHEMA)
    database.execute("INSERT INTO session VALUES ('ses_1', 'Database', NULL, '/app', 1, 2)")
    for id, time, role in (("msg_a", 2, "assistant"), ("msg_b", 1, "user")):
        data = json.dumps({"role": role}), json.dumps({"type": "text", "text": role})
        database.execute("INSERT INTO message VALUES (?, 'ses_1', ?, ?)", [id, time, data[0]])
        database.execute("INSERT INTO part VALUES (?, ?, 'ses_1', ?)", [f"p{id}", id, data[1]])
    return database


def opencode(folder):
    opencode_database(folder / "opencode/opencode.db").close()
    for id, title in (("ses_1", "Moved since"), ("ses_2", "Files")):
        storage = folder / "opencode/storage"
        write(storage / f"session/app/{id}.json", {"title": title, "parentID": "ses_1"})
        write(storage / f"message/{id}/msg_{id}.json", {"role": "user"})
        write(storage / f"part/msg_{id}/prt_1.json", {"type": "text", "text": "Hi"})


AGENTS = [
    (claude_code, ".claude", "CLAUDE_CONFIG_DIR"),
    (codex, ".codex", "CODEX_HOME"),
    (gemini_cli, "", "GEMINI_CLI_HOME"),
    (opencode, ".local/share", "XDG_DATA_HOME"),
]


@pytest.mark.parametrize("moved", [False, True])
def test_each_agents_logs_are_found_and_left_as_they_were(ctxgc, home, monkeypatch, moved):
    for make, folder, variable in AGENTS:
        make(home / (variable if moved else folder))
        monkeypatch.setenv(variable, str(home / variable) if moved else "")
    before = {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}
    result = ctxgc("import", "--local", "--yes", "--json")
    assert (result.status, "bookkeeping" in result.err) == (0, False)
    assert dict(Session.objects.values_list("title", "parent__title")) == {
        **dict.fromkeys(["Claude", "Codex", "Archived", "Gemini", "Older", "Database"]),
        "Child": "Claude",
        "Files": "Database",
    }
    assert len(result.json["sessions"]) == 8
    assert before == {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}


def test_a_database_that_opencode_has_open_is_read_in_order(ctxgc, home, monkeypatch):
    monkeypatch.setenv("OPENCODE_DB", str(home / "work.sqlite"))
    with closing(opencode_database(home / "work.sqlite")):
        (session,) = ctxgc("import", "--local", "--yes", "--json").json["sessions"]
    history = ctxgc("export", session["id"]).json["messages"]
    assert [message["content"] for message in history] == ["user", "assistant"]


def test_damaged_storage_is_named_and_the_rest_is_imported(ctxgc, home):
    opencode(home / ".local/share")
    for name in ("opencode.db", "storage/part/msg_ses_1/prt_1.json"):
        (home / ".local/share/opencode" / name).write_text("{oops" * 100)
    result = ctxgc("import", "--local", "--yes")
    assert (result.status, Session.objects.get().title) == (1, "Files")
    assert "opencode.db: can't be read as opencode's database" in result.err
    assert "ses_1, prt_1.json: not a valid JSON object" in result.err


@pytest.mark.parametrize(
    ("answer", "last_words"),
    [("Y\n", "/"), ("\n", "nothing was imported"), ("", "nothing was imported"), (None, "logs")],
)
def test_logs_are_listed_and_imported_only_on_a_yes(ctxgc, home, monkeypatch, answer, last_words):
    claude_code(home / ".claude")
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n" if answer is None else answer))
    sys.stdin.isatty = lambda: answer is not None
    result = ctxgc("import", "--local")
    assert "Claude Code  2 logs" in result.err
    assert result.err.strip().endswith(last_words)
    assert (result.status, Session.objects.count()) == ((0, 2) if answer == "Y\n" else (1, 0))


def test_with_no_logs_it_says_where_it_looked(ctxgc, home):
    result = ctxgc("import", "--local")
    assert (result.status, result.err.count(str(home))) == (1, 4)
    assert "found no logs" in result.err


def test_it_ends_with_the_way_to_the_labs_result(ctxgc, home, client, monkeypatch):
    claude_code(home / ".claude")
    last_line = ctxgc("import", "--local", "--yes").err.splitlines()[-1]
    page = f"/lab/{Experiment.objects.get().id}/"
    assert last_line == f"  ctxgc serve --page {page}"
    run_next_experiment()
    with announced("http://127.0.0.1:8000", background=False):
        assert ctxgc("import", "--local", "--yes").err.endswith(f":8000{page}\n")
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        link = ctxgc("import", "--local", "--yes").err.split()[-1]
    assert 'aria-label="Verdict"' in client.get(link.partition(":8000")[2], follow=True).text
