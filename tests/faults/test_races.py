"""Another request, or another job, at the worst moment."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection
from django.utils import timezone
from starlette.datastructures import Headers

from ctxgc.accounts.access import find_token
from ctxgc.engine.values import Dialect
from ctxgc.formats import archive
from ctxgc.imports.exports import export_to_file
from ctxgc.llm.overflow import read_overflow
from ctxgc.proxy import exchanges, requests
from ctxgc.summaries import jobs
from ctxgc.summaries.compression import request_compression
from ctxgc.summaries.status import summary_progress
from ctxgc.summaries.work import run_job
from tests.build import OPERATOR, add, rounds, system, user
from tests.scripted import error

HISTORY = [user("Go."), *rounds(25)]


@pytest.fixture
def prepare(new_token):
    token = find_token(new_token())

    def prepare(text, **headers):
        body = json.dumps({"model": "m", "messages": [system(text), *HISTORY]}).encode()
        headers["x-ctxgc-session"] = "shared"
        return requests.prepare(token, Dialect.OPENAI, Headers(headers), body)

    return prepare


def system_text_of(forward):
    """Of a request that has been collected."""
    assert not forward.exchange.fault
    assert forward.turn.context.payload.tokens < 5_000
    return json.loads(forward.content)["messages"][0]["content"]


def test_a_request_keeps_its_system_text_when_its_twin_is_recorded_just_after_it(
    prepare, monkeypatch
):
    catch_up, twins = exchanges.catch_up, []

    def then_the_twin(*arguments):
        caught = catch_up(*arguments)
        monkeypatch.setattr(exchanges, "catch_up", catch_up)
        twins.append(prepare("Answer in German."))
        return caught

    monkeypatch.setattr(exchanges, "catch_up", then_the_twin)
    first = prepare("Answer in French.", **{"x-ctxgc-budget": "3000"})
    assert system_text_of(first) == "Answer in French."
    assert system_text_of(*twins) == "Answer in German."


def test_a_request_keeps_its_system_text_when_it_is_retried_after_its_twin(prepare):
    first, _ = prepare("Answer in French."), prepare("Answer in German.")
    too_long = json.dumps(error(400, "prompt is too long: 6000 tokens > 4000 maximum")[1])
    retried = requests.retry(first, read_overflow(400, too_long.encode()))
    assert system_text_of(retried) == "Answer in French."


@pytest.mark.parametrize("end", ["failed", "cancelled"])
def test_a_compression_turn_that_ends_badly_pauses_its_own_kind_and_no_summary(
    new_session, provider, end
):
    session = new_session(user("Go."), budget=3000, compression_turn=True)
    provider.script = [error(400, "This model takes no tools.")]
    turn = request_compression(session.id, OPERATOR)
    run_job(turn.id) if end == "failed" else jobs.cancel(session.id, OPERATOR)
    session.refresh_from_db()
    assert bool(summary_progress(session).compression) == (end == "failed")

    add(session, *rounds(20))
    found = session.jobs.order_by("id").values_list("kind", "status")
    assert list(found.all()) == [("compression", end), ("summary", "queued")]
    session.jobs.filter(id=turn.id).update(finished=timezone.now() - jobs.FIRST_PAUSE)
    add(session, *rounds(20, start=20))
    assert found.last() == ("compression", "queued")


def test_an_archive_keeps_no_writer_waiting_and_is_of_one_moment(
    transactional_db, new_session, monkeypatch
):
    session, render = new_session(user("Go.")), archive.render

    def write():
        with closing(connection):
            add(session, user("Meanwhile."))

    def after_a_write(rows):
        with ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(write).result()
        return render(rows)

    monkeypatch.setattr(archive, "render", after_a_write)
    with export_to_file(session.id, "archive") as file:
        assert (b"Meanwhile." in file.read(), session.message_count) == (False, 2)
