"""What others do during a long load goes on at once, or follows it."""

import threading

import pytest
from django.db import connection, transaction

from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.formats.messages import read_messages
from ctxgc.models import Message, Session
from ctxgc.purge import requests as purges
from ctxgc.purge import strings
from ctxgc.sessions import long_writes
from ctxgc.sessions.append import append
from ctxgc.sessions.collect import collect
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.resending.forks import create_fork
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, part, rounds, user
from tests.faults.agents import check_data
from tests.proxy.agents import Agent
from tests.purge.scanning import SECRET, assert_gone, done
from tests.sessions.long_writes.steps import BUDGET, LONG, assert_stored_once, once_rows_are_staged

pytestmark = pytest.mark.usefixtures("transactional_db")


def test_others_write_meanwhile_even_a_new_session_of_the_same_token(
    load, elsewhere, token, new_session
):
    other = new_session(user("Hello."))

    def take_turns():
        add(other, assistant("Hi."))
        Agent(token, marks=500).step()

    with once_rows_are_staged(lambda: elsewhere(take_turns).result(20)):
        id = load()
    assert other.message_count == 2
    assert_stored_once(id)


@pytest.mark.parametrize("load", ["append", "new request"], indirect=True)
def test_a_string_that_is_purged_during_a_load_does_not_stay(load, elsewhere):
    purging = []

    def purge():
        asked = elsewhere(purges.purge_string, SECRET, None, OPERATOR).result(20)
        purging.append(elsewhere(done, asked))

    with once_rows_are_staged(purge):
        id = load()
    purging[0].result(30)
    assert_gone(SECRET)
    assert Session.objects.get(id=id).message_count > len(LONG)


@pytest.mark.parametrize("key", ["", "job-7"])
def test_a_request_that_is_sent_twice_at_once_makes_one_session(token, elsewhere, key):
    def ask():
        agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session=key)
        return agent.prepare([user("Fix it."), *LONG]).turn.context.session.id

    again = []
    with once_rows_are_staged(lambda: again.append(elsewhere(ask)) or threading.Event().wait(0.3)):
        id = ask()
    assert id == again[0].result(20) == Session.objects.get().id
    assert_stored_once(id)


def test_a_pin_and_a_message_that_come_during_a_load_follow_it(new_session, elsewhere):
    session, calls = new_session(user("Fix it."), *rounds(3), budget=BUDGET), []

    def write():
        calls.append(elsewhere(set_state, session.id, State.PINNED, OPERATOR, part_ids=[4]))
        calls.append(elsewhere(append, session.id, read_messages([user("Last.")], Dialect.OPENAI)))
        threading.Event().wait(0.2)  # for them to get as far as waiting

    with once_rows_are_staged(write):
        ids = add(session, *LONG)
    assert calls[0].result(20)
    assert calls[1].result(20) == [ids[-1] + 1]
    assert (part(session, 4).state, part(session, 4).fate) == ("PINNED", "live")
    check_data()


@pytest.mark.sqlite
def test_a_backup_that_is_made_during_a_load_restores_without_it(installation, new_session):
    session, path = new_session(user("Fix it."), budget=BUDGET), installation.home / "backup"
    with once_rows_are_staged(lambda: installation.run("backup", str(path))):
        add(session, *LONG)
    connection.close()
    installation.run("restore", str(path), "--replace")
    assert (Message._base_manager.count(), Session.objects.get().claim) == (1, None)


@pytest.mark.sqlite
def test_a_writer_that_cannot_wait_is_told_why(new_session, elsewhere):
    session = new_session(user("Fix it."), budget=BUDGET)

    def refused():
        with pytest.raises(Refused, match="a long write to session"), transaction.atomic():
            collect(session.id, OPERATOR)

    with once_rows_are_staged(lambda: elsewhere(refused).result(20)):
        add(session, *LONG)


@pytest.mark.sqlite
def test_a_purge_waits_for_a_load_that_begins_while_it_reads(new_session, elsewhere, monkeypatch):
    session, loads = new_session(user(f"Use {SECRET}."), budget=BUDGET), []
    staged, matching = threading.Event(), strings._matching_messages

    def load():
        with once_rows_are_staged(lambda: staged.set() or threading.Event().wait(0.5)):
            add(session, *rounds(14))

    def read(*arguments):
        if not loads:
            loads.append(elsewhere(load))
            assert staged.wait(20)
        return matching(*arguments)

    monkeypatch.setattr(strings, "_matching_messages", read)
    done(purges.purge_string(SECRET, session.id, OPERATOR))
    loads[0].result(20)
    assert_gone(SECRET)


@pytest.mark.sqlite
def test_a_part_that_a_loading_fork_shares_is_not_edited_under_it(new_session, elsewhere):
    parent = new_session(user("Fix it."), *rounds(3), budget=BUDGET)
    with long_writes.locked(parent.id) as locked:
        fork = create_fork(locked, 3, "", sure=True)

    def edit():
        with pytest.raises(Refused, match=f"a long write to session {fork.id}"):
            elsewhere(edit_part, parent.id, 1, "Mend it.", OPERATOR).result(20)

    with once_rows_are_staged(edit):
        add(fork, *LONG)
    check_data()
