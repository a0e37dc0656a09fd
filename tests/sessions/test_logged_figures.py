"""The stored size, the log and the preview agree with the payload that is sent."""

from importlib import import_module

import pytest
from django.apps import apps

from ctxgc.engine.values import State
from ctxgc.models import Session
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.log import RunFilter, clear_log, matching_runs
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, add, rounds, summarize, user


def size(session):
    session.refresh_from_db()
    assert session.payload_tokens == next_payload(session.id).payload.tokens
    return session.payload_tokens


@pytest.mark.parametrize(("policy", "calibration"), [("expiry", 1.13), ("tracing", 1)])
def test_every_run_logs_the_size_before_and_after_it(new_session, policy, calibration):
    session = new_session(user("Fix it."), policy=policy, budget=8_000, keep_last_n_messages=2)
    Session.objects.update(calibration=calibration)
    add(session, *rounds(12))
    other = "tracing" if policy == "expiry" else "expiry"
    for write in (
        lambda: set_state(session.id, State.PINNED, OPERATOR, part_ids=[4]),
        lambda: edit_part(session.id, 4, "Shorter.", OPERATOR),
        lambda: undo(session.id, OPERATOR),
        lambda: configure(session.id, Setup(policy=other), OPERATOR),
        lambda: undo(session.id, OPERATOR),
    ):
        before, run = size(session), write()
        assert (run.tokens_before, run.tokens_after) == (before, size(session))
    for number in range(5):
        configure(session.id, Setup(title=f"Title {number}"), OPERATOR)
    size(session)


def test_the_preview_and_a_cleared_log_count_the_payloads_log_lines(new_session):
    history = (user("Fix it."), *rounds(12))
    session = new_session(*history, policy="expiry", budget=3_500, keep_last_n_messages=2)
    before, (plan, _) = size(session), plan_collection(session.id, 2_000)
    collect(session.id, OPERATOR, budget=2_000)
    assert (plan.before.tokens, plan.after.tokens) == (before, after := size(session))
    clear_log(session.id, OPERATOR)
    assert size(session) < after


def test_a_pin_or_a_prune_is_on_request_whatever_follows_from_it(collected):
    gone = (
        collected.parts.filter(fate="collected").order_by("number").values_list("number", flat=True)
    )
    pinned = set_state(collected.id, State.PINNED, OPERATOR, part_ids=list(gone[:24]))
    assert pinned.records.filter(new_state="AUTO").exclude(new_fate="live").exists()
    summarize(collected)
    pruned = set_state(collected.id, State.PRUNED, OPERATOR, message_ids=[40])
    assert pruned.summary_before
    by_hand = RunFilter(kind="state", trigger="manual")
    assert set(matching_runs(collected, by_hand)) == {pinned, pruned}

    collected.runs.filter(kind="state").update(trigger="budget")  # as the first release wrote them
    import_module("ctxgc.migrations.0023_runs_on_request").clear_triggers(apps, None)
    assert set(matching_runs(collected, by_hand)) == {pinned, pruned}
    assert collected.runs.get(number=1).trigger == "budget"
