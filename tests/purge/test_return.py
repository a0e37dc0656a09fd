"""What was purged is sent again."""

import json

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.errors import Purged
from ctxgc.imports.exports import export_to_file
from ctxgc.imports.uploads import import_next_upload
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Quote, Session, Upload
from ctxgc.purge import requests
from ctxgc.sessions.edit import edit_part
from ctxgc.summaries.editing import override
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    part,
    result,
    rounds,
    sent,
    sent_text,
    system,
    user,
)
from tests.purge.scanning import (
    PIECES,
    SECRET,
    assert_gone,
    purge_parts,
    purge_session,
    purge_string,
)
from tests.purge.test_everywhere import TOOLS, upload
from tests.purge.test_strings import answer, text, thinking, use

HISTORY = [system(f"Key: {SECRET}"), user(f"Use {SECRET}."), assistant("Ok."), user("More.")]


def archive_of(session):
    with export_to_file(session.id, "archive") as file:
        return file.read().decode()


@pytest.mark.parametrize("key", ["", "chat", SECRET])
@pytest.mark.parametrize("everywhere", [True, False])
def test_a_client_goes_on_in_the_same_session_with_no_new_run(resend, key, everywhere):
    session = resend(*HISTORY, key=key, tools=TOOLS).session
    purge_string(session=None if everywhere else session)
    runs = session.runs.count()
    context = resend(*HISTORY, assistant(SECRET), user("On."), key=key, tools=TOOLS)
    assert (context.session, session.runs.count()) == (session, runs)
    assert context.render()["messages"][-2] == assistant("[purged]")
    # With no key, other system text would make it another conversation.
    instructions = system(f"New key: {SECRET}") if key or everywhere else HISTORY[0]
    resend(instructions, *HISTORY[1:-1], user("Other."), key=key, tools=TOOLS)
    assert Session.objects.count() == (1 if key else 2)
    assert_gone(*PIECES)


def test_a_new_session_never_holds_it(resend, load):
    purge_string()
    opening = user(f"{'Some words. ' * 5}{SECRET}")
    resend(opening, tools=TOOLS)
    resend(opening, key=SECRET)
    load([{"messages": [user(opening["content"][20:])], "meta": SECRET, "tools": TOOLS}] * 2)
    assert Session.objects.count() == 4
    assert_gone(*PIECES)


def test_reasoning_that_was_signed_after_it_is_not_sent_after_the_mark(resend):
    purge_string()
    history = [user(SECRET), assistant([thinking("Hm."), text("Ok."), use("a")]), answer("a")]
    session = resend(*history, dialect=Dialect.ANTHROPIC).session
    assert "signature" not in str(sent(session, Dialect.ANTHROPIC))
    assert_gone(*PIECES)


def test_the_same_file_adds_only_what_is_new(load):
    file = {"messages": HISTORY, "metadata": {"key": SECRET}, "summary": f"Before: {SECRET}"}
    (first,) = load(file)
    purge_string()
    (again,) = load(file | {"messages": [*HISTORY, assistant(SECRET)]})
    assert (again.session, again.added) == (first.session, 1)
    assert_gone(*PIECES)


def test_an_archive_from_before_is_refused_and_one_from_after_works(new_session, load):
    session = new_session(*HISTORY)
    before = archive_of(session)
    purge = purge_parts(session, 3)
    assert "before a purge" in load(before)[0].reason
    requests.lift_bans(purge.id, OPERATOR)
    purge_string()
    assert "holds a string that was purged" in load(before)[0].reason
    after, payload = archive_of(session), sent(session)
    gone = purge_session(session)
    assert "was purged" in load(after)[0].reason
    requests.lift_bans(gone.id, OPERATOR)
    assert sent(load(after)[0].session) == payload


def test_a_purged_session_is_skipped_by_an_import_and_the_report_says_why(load):
    (imported,) = load({"messages": HISTORY, "title": SECRET})
    purge = purge_session(imported.session)
    (skipped,) = load({"messages": [*HISTORY, assistant("Later.")], "title": SECRET})
    assert (skipped.where, skipped.failed) == ("log.json", False)
    assert f"purge {purge.id}" in skipped.reason
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    "purge",
    [purge_session, lambda s: purge_string(session=s), lambda s: purge_parts(s, 1)],
    ids=["session", "string", "part"],
)
def test_a_copy_that_was_not_added_does_not_bring_it_back(load, purge):
    history = [user(f"The key is {SECRET}."), assistant("Noted.")]
    session = load(history)[0].session
    assert load(history, "copy.json")[0].session == session
    purge(session)
    assert "purged" in load(history, "copy.json")[-1].reason
    assert_gone(*PIECES)


LONG = [user(f"The key is {SECRET}."), assistant("Noted."), *rounds(3), assistant("Done.")]


@pytest.mark.parametrize("name", ["log.json", "copy.json"])
@pytest.mark.parametrize("length", [1, 2, 4, len(LONG) + 1])
def test_a_shorter_or_longer_copy_does_not_bring_a_session_back(load, name, length):
    purge_session(load(LONG)[0].session)
    (skipped,) = load([*LONG, user("More.")][:length], name)
    assert "was purged" in skipped.reason
    assert_gone(*PIECES)


def test_what_only_starts_as_a_purged_session_did_is_imported(load):
    purge_session(load([user("Hi"), assistant("Hello."), *LONG])[0].session)
    assert load([user("Hi"), assistant("Hello.")], "a.json")[0].added == 2
    assert load([user("Hi"), assistant("Hello."), LONG[0], assistant("No.")], "b.json")[0].added


@pytest.mark.parametrize("key", ["", "chat"])
def test_a_purged_session_is_not_recorded_again_and_its_key_can_start_another(resend, key):
    purge_session(resend(*HISTORY, key=key).session)
    with pytest.raises(Purged):
        resend(*HISTORY, assistant("Later."), user("On."), key=key)
    assert resend(user("Something else."), key=key).session.message_count == 1


def test_once_lifted_it_is_stored_again(new_session):
    session = new_session(user(SECRET))
    requests.lift_bans(purge_string().id, OPERATOR)
    add(session, assistant(SECRET))
    assert sent_text(session).count(SECRET) == 1


def test_an_edit_or_a_summary_that_was_written_from_the_old_text_does_not_bring_it_back(
    new_session,
):
    session = new_session(user(SECRET), assistant("Ok.", call("a", key=SECRET)), result("a", "Ok."))
    purge_string(session=session)
    edit_part(session.id, 1, f"Use {SECRET}.", OPERATOR)
    edit_part(session.id, 3, json.dumps({"key": SECRET, "force": True}), OPERATOR)
    override(session.id, f"The key is {SECRET}.", OPERATOR)
    assert part(session, 1).text == "Use [purged]."
    assert "The key is [purged]." in sent_text(session)
    assert_gone(*PIECES)


def test_the_lab_keeps_none_of_it_from_a_file(client, owner):
    client.force_login(owner)
    purge_string()
    messages = [user("Go."), assistant(None, call("a")), result("a", f"INV-20931 has {SECRET}")]
    messages += [*rounds(14), assistant(f"INV-20931 had {SECRET}.")]
    chats = [{"title": f"On {SECRET}", "messages": messages}, {"messages": [{"role": SECRET}]}]
    client.post("/lab/", {"policy": "tracing", "budgets": "2k", "file": upload("a.json", chats)})
    assert run_next_experiment()
    assert Quote.objects.filter(text="INV-20931 had [purged].").exists()
    assert_gone(*PIECES)


def test_a_sub_agent_that_is_imported_later_never_holds_it(load):
    def log(id, **info):
        parts = [{"type": "text", "text": f"Use {SECRET}."}]
        return {
            "info": {"id": id, "title": f"On {SECRET}", **info},
            "messages": [{"info": {"id": "m", "role": "user"}, "parts": parts}],
        }

    (parent,) = load(log("ses_1"))
    purge_string(session=parent.session)
    (child,) = load(log("ses_2", parentID="ses_1"))
    assert list(parent.session.children.all()) == [child.session]
    add(child.session, assistant(SECRET))
    assert_gone(*PIECES)


def test_the_report_on_a_damaged_file_does_not_quote_it(client, owner):
    client.force_login(owner)
    purge_string()
    client.post("/import/add/", {"file": upload("a.json", {"messages": [{"role": SECRET}]})})
    assert import_next_upload()
    assert "[purged]" in str(Upload.objects.get().skipped)
    assert_gone(*PIECES)
