"""A long load is all or nothing to its readers, through an error or a crash too."""

import json

import pytest
from django.db import OperationalError

from ctxgc.models import Job, Part, Run
from ctxgc.purge import requests as purges
from ctxgc.sessions import long_writes, writing
from ctxgc.sessions.payload import next_payload
from ctxgc.summaries.scheduled import sweep_sessions
from tests.build import OPERATOR, filler, user
from tests.faults.agents import check_data
from tests.proxy.agents import Agent
from tests.purge.scanning import SECRET, assert_gone, columns_with, done
from tests.sessions.long_writes.steps import (
    BUDGET,
    LONG,
    assert_stored_once,
    before_each_step,
    fail,
    once_rows_are_staged,
    what_readers_see,
)

pytestmark = pytest.mark.usefixtures("transactional_db")


def test_readers_see_nothing_of_it_until_it_is_all_there(load, elsewhere):
    before, seen = what_readers_see(), []
    with before_each_step(lambda: seen.append(elsewhere(what_readers_see).result(20))):
        id = load()
    assert len(seen) > 5
    for each in seen:
        assert each == before
    assert_stored_once(id)


def test_an_error_half_way_leaves_nothing_and_a_retry_works(load):
    before = what_readers_see()
    with pytest.raises(OperationalError), once_rows_are_staged(fail):
        load()
    assert what_readers_see() == before
    assert not columns_with("module_101")
    assert_stored_once(load())


@pytest.fixture
def crash(monkeypatch):
    """Ends a load half way with no cleaning up, as the death of its process does."""

    def crash(load):
        with monkeypatch.context() as patch:
            patch.setattr(long_writes, "settle", lambda *_, **__: None)
            with pytest.raises(OperationalError), once_rows_are_staged(fail):
                load()
        assert columns_with("module_101")

    return crash


@pytest.mark.sqlite
def test_what_a_crash_leaves_does_not_show_or_block_a_retry(load, crash):
    before = what_readers_see()
    crash(load)
    assert what_readers_see() == before
    id = load()
    sweep_sessions()
    assert_stored_once(id)


@pytest.mark.sqlite
@pytest.mark.parametrize("load", ["append", "new request"], indirect=True)
def test_a_purge_reaches_what_a_crash_has_left(load, crash):
    crash(load)
    done(purges.purge_string(SECRET, None, OPERATOR))
    assert_gone(SECRET)


def test_a_long_history_is_collected_piece_by_piece(token):
    agent = Agent(token, x_ctxgc_budget=BUDGET)
    agent.prepare([user("Fix it."), *LONG])
    assert Run.objects.filter(kind="collection").count() > 1
    assert agent.sent["messages"][-1] == LONG[-1]
    assert "Fix it." in json.dumps(agent.sent)
    assert Job.objects.get().last_part == Part.objects.count()


@pytest.mark.parametrize("change", ["trims", "enlarges"])
def test_a_failed_load_leaves_a_payload_that_fits_whatever_else_the_client_changed(
    token, change, monkeypatch
):
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    agent.work(3)
    task, call, result, *rest = agent.messages
    larger = result | {"content": f"{result['content']} {filler(4_000)}"}
    monkeypatch.setattr(writing, "make_plan", lambda *_, **__: fail())
    kept = [task, *([call, larger] if change == "enlarges" else []), *rest]
    assert agent.prepare([*kept, *LONG]).exchange.fault
    assert next_payload(agent.session.id).payload.tokens <= BUDGET
    check_data()
