"""What was purged is sent again."""

import pytest

from ctxgc.actions.purge import requests
from ctxgc.engine.values import Dialect
from ctxgc.errors import Purged
from ctxgc.models import Session
from ctxgc.queries.exports import exported
from tests.build import OPERATOR, add, assistant, sent, sent_text, system, user
from tests.purge.scanning import (
    PIECES,
    SECRET,
    assert_gone,
    purge_parts,
    purge_session,
    purge_string,
)
from tests.purge.test_everywhere import TOOLS
from tests.purge.test_strings import answer, text, thinking, use

HISTORY = [system(f"Key: {SECRET}"), user(f"Use {SECRET}."), assistant("Ok."), user("More.")]


def archive_of(session):
    with exported(session.id, "archive") as file:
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
    resend(system(f"New key: {SECRET}"), *HISTORY[1:-1], user("Other."), key=key, tools=TOOLS)
    assert Session.objects.count() == 2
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
    requests.lift(purge.id, OPERATOR)
    purge_string()
    assert "holds a string that was purged" in load(before)[0].reason
    after, payload = archive_of(session), sent(session)
    gone = purge_session(session)
    assert "was purged" in load(after)[0].reason
    requests.lift(gone.id, OPERATOR)
    assert sent(load(after)[0].session) == payload


def test_a_purged_session_is_skipped_by_an_import_and_the_report_says_why(load):
    (imported,) = load({"messages": HISTORY, "title": SECRET})
    purge = purge_session(imported.session)
    (skipped,) = load({"messages": [*HISTORY, assistant("Later.")], "title": SECRET})
    assert (skipped.where, skipped.failed) == ("log.json", False)
    assert f"purge {purge.id}" in skipped.reason
    assert not Session.objects.exists()


@pytest.mark.parametrize("key", ["", "chat"])
def test_a_purged_session_is_not_recorded_again_and_its_key_can_start_another(resend, key):
    purge_session(resend(*HISTORY, key=key).session)
    with pytest.raises(Purged):
        resend(*HISTORY, assistant("Later."), user("On."), key=key)
    assert resend(user("Something else."), key=key).session.message_count == 1


def test_once_lifted_it_is_stored_again(new_session):
    session = new_session(user(SECRET))
    requests.lift(purge_string().id, OPERATOR)
    add(session, assistant(SECRET))
    assert sent_text(session).count(SECRET) == 1
