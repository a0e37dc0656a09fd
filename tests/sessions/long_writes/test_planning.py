"""A write that plans for many stored parts lets others in, and shows all of it or none."""

import threading
from functools import partial

import pytest
from django.db import OperationalError

from ctxgc.engine.keep.authorship import COMPACTION
from ctxgc.engine.values import Dialect
from ctxgc.models import Part, Run, Session
from ctxgc.sessions import long_writes, writing
from ctxgc.sessions.collect import collect
from ctxgc.sessions.history import export_json
from ctxgc.sessions.log import undoable_run
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, assistant, rounds, user
from tests.faults.agents import check_data
from tests.proxy.agents import Agent
from tests.sessions.long_writes.steps import (
    BUDGET,
    LONG,
    assert_stored_once,
    before_each_step,
    fail,
    lock_files,
    once_rows_are_staged,
    what_readers_see,
)

pytestmark = pytest.mark.usefixtures("transactional_db")


def test_others_write_while_a_large_payload_is_planned(token, new_session, elsewhere, monkeypatch):
    other, make_plan, planned = new_session(), writing.make_plan, []

    def plan(*arguments, **options):
        assert elsewhere(what_readers_see).result(20)["rows"] == before["rows"]
        planned.append(elsewhere(collect, other.id, OPERATOR).result(20))
        return make_plan(*arguments, **options)

    agent = Agent(token, x_ctxgc_budget=BUDGET)
    agent.work(2)
    agent.ask((reply := assistant("Now the rest.")) | {"refusal": None})
    before = what_readers_see()
    monkeypatch.setattr(writing, "LONG_PLAN_TOKENS", 500)
    own = threading.current_thread()
    monkeypatch.setattr(
        writing,
        "make_plan",
        lambda *a, **o: (plan if threading.current_thread() is own else make_plan)(*a, **o),
    )
    agent.prepare([*agent.messages, reply, user("Yes."), *rounds(8)])

    assert len(planned) == 1
    assert Run.objects.filter(kind="collection").count() == 1
    assert reply in export_json(Session.objects.get(token=token), Dialect.OPENAI)["messages"]
    check_data()


@pytest.fixture(params=["undo", "another tokenizer", "compaction"])
def rewrite(request, token, monkeypatch):
    """A write that plans for many stored parts, and then changes them."""
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    agent.work(12)
    monkeypatch.setattr("ctxgc.sessions.undo.LONG_PLAN_TOKENS", 500)
    monkeypatch.setattr("ctxgc.sessions.recount.LONG_COUNT_TOKENS", 500)
    monkeypatch.setattr("ctxgc.sessions.resending.changes.LONG_CHANGE_MESSAGES", 10)

    def resend():
        if fault := agent.prepare([user(f"{COMPACTION}. We read a dozen files.")]).exchange.fault:
            raise OperationalError(fault)

    return {
        "undo": partial(undo, agent.session.id, OPERATOR),
        "another tokenizer": partial(configure, agent.session.id, Setup(model="gpt-4"), OPERATOR),
        "compaction": resend,
    }[request.param]


def stored():
    undoable = undoable_run(Session.objects.get(key="job-7"))
    return what_readers_see(), list(Part.objects.order_by("id").values_list("tokens")), undoable


@pytest.mark.sqlite
def test_a_change_to_stored_parts_lets_others_write_and_shows_all_at_once(
    rewrite, elsewhere, new_session
):
    other, before, seen = new_session(), stored(), []

    def meanwhile():
        seen.append(elsewhere(stored).result(20))
        elsewhere(collect, other.id, OPERATOR).result(20)

    with before_each_step(meanwhile):
        rewrite()
    assert seen
    assert all(each == before for each in seen)
    assert stored() != before
    collect(Session.objects.get(key="job-7").id, OPERATOR)  # an undo leaves it over budget
    check_data()


@pytest.mark.sqlite
def test_a_change_to_stored_parts_that_fails_in_its_last_step_leaves_nothing(rewrite, monkeypatch):
    before = stored()
    with monkeypatch.context() as patch:
        patch.setattr(long_writes, "_end_claim", lambda _: fail())
        with pytest.raises(OperationalError):
            rewrite()
    assert stored() == before
    assert not lock_files()
    check_data()


@pytest.mark.sqlite
def test_a_failed_request_for_another_tokenizer_leaves_a_payload_that_fits(token, monkeypatch):
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    for n in range(4):  # the older tokenizer takes three times as many tokens for this
        agent.step((assistant(f"{n} " + "यह एक परीक्षण संदेश है जिसे गिनना है। " * 20), user("On.")))
    monkeypatch.setattr(writing, "make_plan", lambda *_, **__: fail())
    agent.fields = {"model": "gpt-4"}
    assert agent.prepare([*agent.messages, *LONG]).exchange.fault
    assert next_payload(agent.session.id).payload.tokens <= BUDGET


@pytest.mark.sqlite
def test_a_write_that_goes_back_past_a_run_stays_one_transaction(token):
    agent, steps = Agent(token, x_ctxgc_budget=BUDGET), []
    agent.work(12)
    with before_each_step(lambda: steps.append(True)):
        agent.prepare([*agent.messages[:3], *LONG])
    assert not steps
    assert_stored_once(agent.session.id)


@pytest.mark.sqlite
def test_a_short_new_session_whose_large_plan_fails_is_not_left_behind(token, monkeypatch):
    monkeypatch.setattr("ctxgc.sessions.append.LONG_CHARS", 10**6)
    monkeypatch.setattr(writing, "LONG_PLAN_TOKENS", 0)
    with once_rows_are_staged(fail):
        forward = Agent(token, x_ctxgc_budget=BUDGET).prepare([user("Fix it."), *LONG])
    assert forward.exchange.fault
    assert not Session.objects.exists()
