"""Earlier payloads stay exact, with few rows and few copies kept for them."""

import math
import random

import pytest
from django.core.management import call_command

from ctxgc.imports.exports import export_to_file
from ctxgc.models import FormerValue, Session
from ctxgc.proxy.limits import calibrate, counted_tokens
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, reconfigure
from ctxgc.sessions.writing import writing
from tests.build import add, assistant, filler, user
from tests.purge.scanning import purge_session, purge_string


def tools(name):
    return [{"type": "function", "function": {"name": "run", "description": name}}]


@pytest.fixture
def switching(new_session):
    """A session that had other tools at each turn, and what each turn was sent."""
    session, sent = new_session(user("Go.")), {}
    for name in ["plan-k3y9x7q2", "build", "test"] * 4:
        with writing(session.id) as locked:
            reconfigure(locked, Setup(tools=tools(name)), COLLECTOR)
        sent[locked.message_count + 1] = next_payload(session.id, sending=True).render()
        add(session, assistant("Done."), user("Go on."))
    return session, sent


def test_tools_that_come_back_are_stored_once(switching):
    session, sent = switching
    copies = session.former_values.filter(column="tools", value__isnull=False)
    assert copies.count() == 4  # the first is the empty list
    assert {n: earlier_payload(session.id, n).render() for n in sent} == sent


def test_a_purge_reaches_shared_tools(switching):
    session, sent = switching
    purge_string("k3y9x7q2")
    for message in list(sent)[::3]:
        assert earlier_payload(session.id, message).render()["tools"] == tools("plan-[purged]")
    purge_session(session)
    assert not FormerValue.objects.exists()


def test_an_archive_keeps_shared_tools(switching, owner, tmp_path):
    session, sent = switching
    with export_to_file(session.id, "archive") as file:
        (tmp_path / "archive.json").write_bytes(file.read())
    add(session, assistant("So that the archive makes another session."))
    call_command("import", tmp_path / "archive.json")
    copy = Session.objects.exclude(id=session.id).get()
    assert {n: earlier_payload(copy.id, n).render() for n in sent} == sent


def report(session, ratio):
    """A provider counts the payload as `ratio` times our count."""
    sent = next_payload(session.id, sending=True)
    with writing(session.id) as locked:
        assert calibrate(locked, sent, math.floor(counted_tokens(sent) * ratio))
    return locked.calibration


def test_a_ratio_that_only_wavers_is_not_stored_again(new_session):
    session, chance = new_session(user(filler(2_000))), random.Random(0)
    for _ in range(50):
        ratio = chance.uniform(1.195, 1.205)
        assert ratio <= report(session, ratio) <= ratio + 0.02
    assert session.former_values.filter(column="calibration").count() <= 2


def test_a_ratio_that_moves_is_followed_both_ways(new_session):
    session = new_session(user(filler(2_000)))
    ratios = [report(session, ratio) for ratio in (1.0, 1.295, 1.305, 1.295, 1.105, 0.9)]
    assert ratios == [1.0, 1.3, 1.31, 1.31, 1.11, 1.0]
