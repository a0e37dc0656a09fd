"""Long writes of a small size, and threads to act beside them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.files import Importer, import_sources
from ctxgc.sessions.append import append
from ctxgc.sessions.resending import new_messages
from ctxgc.sessions.setup import Setup
from tests.build import OPERATOR, assistant, rounds, user
from tests.proxy.agents import Agent
from tests.sessions.long_writes.steps import (
    BUDGET,
    LONG,
)


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    monkeypatch.setattr("ctxgc.sessions.append.LONG_CHARS", 15_000)
    monkeypatch.setattr("ctxgc.sessions.bulk_sql.STEP_CHARS", 12_000)
    monkeypatch.setattr(new_messages, "PIECE_CHARS", 12_000)


@pytest.fixture
def elsewhere():
    """Starts a call in another thread, with a connection that waits only briefly for a lock."""

    def call(function, *arguments, **options):
        try:
            with connection.cursor() as cursor:
                sqlite = connection.vendor == "sqlite"
                cursor.execute("PRAGMA busy_timeout=5000" if sqlite else "SELECT 1")
            return function(*arguments, **options)
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        yield lambda *arguments, **options: threads.submit(call, *arguments, **options)


@pytest.fixture
def token(owner):
    return create_token(owner, "bot", "agent")[0]


def load_file(owner, path, content):
    path.write_bytes(json.dumps(content).encode())
    sources = unpack_file(InputFile("log", path.name), path)
    return list(import_sources(sources, Importer(owner, OPERATOR, Setup(budget=BUDGET))))


@pytest.fixture(params=["append", "new request", "later request", "file", "grown file"])
def load(request, owner, token, new_session, tmp_path):
    """Makes what is there before, and returns a long write that gives the session's id."""
    start, path = [user("Fix it."), *rounds(3)], tmp_path / "log.json"
    if request.param == "append":
        session, messages = new_session(*start, budget=BUDGET), read_messages(LONG, Dialect.OPENAI)
        return lambda: append(session.id, messages, "a key") and session.id
    if request.param.endswith("request"):
        agent, reply = Agent(token, x_ctxgc_budget=BUDGET), assistant("On it.")
        if request.param == "later request":
            agent.ask(reply, start)

        def prepare():
            forward = agent.prepare([*start, reply, user("Good."), *LONG])
            if forward.exchange.fault:
                raise OperationalError(forward.exchange.fault)
            return forward.turn.context.session.id

        return prepare
    content = [*start, *LONG]
    if request.param == "grown file":
        load_file(owner, path, start)
    return lambda: load_file(owner, path, content)[0].session.id
