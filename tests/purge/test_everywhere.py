"""A marker is spread through ordinary use, purged, and then looked for in every byte."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from ctxgc.engine.values import State
from ctxgc.imports.uploads import import_next_upload
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Purge, Run, Session
from ctxgc.purge import requests
from ctxgc.search import search
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.setup import Setup, configure, create_child, update_tags
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import override
from ctxgc.summaries.working_dir import write_changed_files
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    chat,
    filler,
    part,
    result,
    rounds,
    sent_text,
    summarize,
    system,
    user,
)
from tests.purge.scanning import (
    PIECES,
    SECRET,
    assert_gone,
    columns_with,
    done,
    files_with,
    purge_string,
)
from tests.scripted import SECTIONS, error, reply

pytestmark = pytest.mark.usefixtures("transactional_db")

TOOLS = [{"type": "function", "function": {"name": "deploy", "description": f"Uses {SECRET}"}}]
HISTORY = [
    system(f"The key is {SECRET}."),
    user(f"{'Deploy it all now. ' * 3}With {SECRET}, please."),
    assistant("Looking.", call("a", "run", command=f"curl -H 'X-Key: {SECRET}' example.test")),
    result("a", [{"type": "text", "text": f"KEY={SECRET}\n{filler(300)}"}]),
    *rounds(8),
    assistant("Reading it.", call("b", path=".env")),
    result("b", f"KEY={SECRET}\n{filler(5_000)}\nAGAIN={SECRET}"),
]


def upload(name, value):
    return SimpleUploadedFile(name, json.dumps(value).encode())


@pytest.fixture
def planted(client, owner, provider, resend, new_session):
    client.force_login(owner)
    provider.default = lambda _: reply(SECTIONS.format(f"Deploy with {SECRET}."))
    session = resend(*HISTORY, key=f"job-{SECRET}", tools=TOOLS, budget=2_500).session
    overrides = {"keep_last_n_messages": 2, "memories": True, "memory_chunk_tokens": 1_000}
    configure(session.id, Setup(overrides=overrides), OPERATOR)
    resend(*HISTORY, *rounds(3, start=20), key=f"job-{SECRET}", tools=[])
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[2], note=f"has {SECRET}")
    edit_part(session.id, 3, f"Looking for {SECRET}.", OPERATOR)
    edit_part(session.id, 3, "Looking again.", OPERATOR, note=f"removed {SECRET}")
    update_tags(session.id, OPERATOR, add=[SECRET])
    provider.script = [error(400, f"refused: {SECRET}")]
    summarize(session)
    summarize(session)
    override(session.id, f"By hand: {SECRET}", OPERATOR)
    add(create_child(session.id, owner, OPERATOR, Setup()), user("Help."))
    resend(*HISTORY[:-1], result("b", "nothing"), key=f"job-{SECRET}", tools=TOOLS)

    titled = new_session(user("Hello."), title="Plain")
    for title in (f"About {SECRET}", "Plain again"):
        form = {"title": title, "policy": titled.policy_id}
        assert client.post(f"/admin/ctxgc/session/{titled.id}/change/", form).status_code == 302
    add(new_session(budget=2_500), user("Go."), *HISTORY[2:4], *rounds(30), *HISTORY[-2:])
    add(new_session(budget=2_500, ledger=False), user("Go."), *HISTORY[2:4])
    add(Session.objects.latest("created"), *rounds(30))
    new_session(user("Go."), assistant(f"{filler(900)} {SECRET}"), *chat(20), budget=2_500)
    needed = [user("Go."), *HISTORY[2:4], *rounds(14), assistant(f"It was {SECRET}.")]
    chats = [
        {"conversations": [{"from": "human", "value": HISTORY[1]["content"]}], "origin": SECRET},
        {"title": f"On {SECRET}", "messages": needed, "metadata": {"key": SECRET}},
        {"messages": [{"role": SECRET}]},
    ]
    client.post("/import/add/", {"file": upload("chats.json", chats)})
    client.post("/import/add/", {"file": upload("later.json", {"messages": needed})})
    assert import_next_upload()
    lab = {"policy": "tracing", "budgets": "2k", "file": upload("lab.json", {"messages": needed})}
    assert client.post("/lab/", lab).status_code == 302
    assert run_next_experiment()
    write_changed_files()
    return session


@pytest.mark.slow
def test_a_string_is_in_no_column_and_no_file_afterwards(planted):
    assert columns_with(*PIECES) >= {
        *("message.raw", "message.source", "part.text", "part.body", "part.stub", "part.hint"),
        *("part.state_note", "revision.text", "record.stub", "ledger.text", "ledger.names"),
        *("summary.text", "memory.text", "fact.name", "run.note", "job.error", "passage.text"),
        *("session.title", "session.key", "session.tags", "session.tools", "session.envelope"),
        *("formervalue.value", "upload.sessions", "upload.skipped", "quote.text"),
        "django_admin_log.object_repr",
    }
    assert {"history.md", "summary.md"} < files_with(*PIECES)

    purge = purge_string()

    assert_gone(*PIECES)
    assert files_with(*PIECES) == set()
    assert search("ferret52", None).as_json() == {"results": []}
    assert bool(purge.remains) == (connection.vendor != "sqlite")
    assert (
        purge.session_count == Run.objects.filter(kind="purge").values("session").distinct().count()
    )
    assert {"parts", "summaries", "ledgers", "admin log entries", "quotes"} <= set(purge.places)
    assert part(planted, 2).state == "PINNED"
    assert "With [purged], please." in sent_text(planted)


def test_sessions_are_in_no_column_and_no_file_afterwards(client, owner, provider, resend):
    client.force_login(owner)
    session = resend(*HISTORY, key=SECRET, tools=TOOLS, budget=2_500).session
    provider.default = lambda _: reply(SECTIONS.format(f"Deploy with {SECRET}."))
    summarize(session)
    edit_part(session.id, 3, "Looking again.", OPERATOR, note=SECRET)
    create_child(session.id, owner, OPERATOR, Setup())
    for start in (30, 40, 30):  # both lines go on, so one gets a branch
        resend(*HISTORY, *rounds(2, 5, start), key=SECRET)
    form = {"title": f"About {SECRET}", "policy": session.policy_id}
    for _ in range(2):  # the entry has the title that it had before
        client.post(f"/admin/ctxgc/session/{session.id}/change/", form)
    client.post("/import/add/", {"file": upload("a.json", {"title": SECRET, "messages": HISTORY})})
    import_next_upload()
    client.post("/lab/", {"policy": "tracing", "budgets": "2k", "session": session.id})
    run_next_experiment()
    write_changed_files()
    other = resend(user("Unrelated."), key="other").session
    assert {"django_admin_log.object_repr", "upload.sessions"} < columns_with(SECRET)

    roots = Session.objects.filter(parent=None).exclude(id=other.id).values_list("id", flat=True)
    done(requests.purge_sessions(list(roots), OPERATOR, with_children=True))

    assert list(Session.objects.all()) == [other]
    assert_gone(*PIECES, "module_3")
    assert files_with(*PIECES, "module_3") == set()
    entry = Purge.objects.get()
    assert (entry.actor, entry.session_count, entry.places["sessions"]) == ("dana", 4, 4)
