"""Two lines that both go on from one start."""

import json
from copy import copy

import pytest
from django.db import connection

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect, State
from ctxgc.imports.exports import export_to_file
from ctxgc.models import Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.purge.requests import purge_parts
from ctxgc.purge.work import run_purge
from ctxgc.search import search
from ctxgc.sessions.collect import collect
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, strings, user
from tests.proxy.agents import Agent, mark


@pytest.fixture(params=[{}, {"x_ctxgc_session": "k"}], ids=["no key", "key"])
def lines(request, owner):
    left = Agent(create_token(owner, "bot", "agent")[0], x_ctxgc_budget=6000, **request.param)
    left.work(25)
    collect(left.session.id, OPERATOR)
    right = copy(left)
    right.marks, right.messages = 500, [*left.messages, user("M500x Go right.")]
    left.messages = [*left.messages, user("M400x Go left.")]
    left.step()
    right.step()
    right.before = right.sent["messages"]
    set_state(right.session.id, State.PINNED, OPERATOR, part_ids=[right.part(user("M500x")).number])
    left.step()
    assert Session.objects.count() == 1
    right.step()
    yield left, right
    for session in Session.objects.all():
        assert check_session(session.id) == []


def stored_characters(session):
    with connection.cursor() as cursor:
        cursor.execute("SELECT text FROM ctxgc_part WHERE session_id = %s", [session.id])
        return sum(len(text) for (text,) in cursor.fetchall())


def test_each_line_has_a_session_and_only_its_own_messages(lines):
    left, right = lines
    assert right.sent["messages"][: len(right.before)] == right.before
    for _ in range(12):
        left.step()
        right.step()
    assert (Session.objects.count(), right.session.parent) == (2, left.session)
    assert ("M500x" in left.sent_text, "M400x" in right.sent_text) == (False, False)
    assert right.part(user("M500x")).state == "PINNED"
    for agent in lines:
        assert export_json(agent.session, Dialect.OPENAI)["messages"][1:] == agent.messages[:-1]
    assert "M400x" not in export_to_file(right.session.id, "archive").read().decode()


def test_the_shared_start_is_stored_once_and_found_from_both(lines):
    left, right = lines
    assert stored_characters(right.session) < stored_characters(left.session) / 10
    early = left.messages[2]
    assert len(search(mark(early)).hits) == 1
    (hit,) = search(mark(early), right.session).hits
    assert (hit.session_id, hit.part.number) == (right.session.id, right.part(early).number)
    assert not search("M400x", right.session).hits
    assert early["content"] in strings(json.load(export_to_file(right.session.id, "archive")))


@pytest.mark.parametrize("editor", [0, 1])
def test_an_edit_of_the_shared_start_changes_one_line_only(lines, editor):
    one, other, early = lines[editor], lines[1 - editor], lines[0].messages[2]
    number = one.part(early).number
    edit_part(one.session.id, number, "Corrected.", OPERATOR)
    assert one.session.parts.get(number=number).text == "Corrected."
    assert other.session.parts.get(number=number).text == early["content"]
    assert [hit.session_id for hit in search(mark(early)).hits] == [other.session.id]


@pytest.mark.parametrize("purger", [0, 1])
def test_a_purge_of_a_shared_part_reaches_both(lines, purger):
    agent, early = lines[purger], lines[0].messages[2]
    run_purge(purge_parts(agent.session.id, OPERATOR, part_ids=[agent.part(early).number]))
    for each in lines:
        each.step()
        assert mark(early) not in export_to_file(each.session.id, "archive").read().decode()
    assert Session.objects.count() == 2
