"""PostgreSQL ends a deadlock by failing one side. With one order of locks there is none."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import httpx2
import pytest
from django.db import connection, transaction
from django.utils import timezone

from ctxgc.models import Exchange, Message, Session
from ctxgc.purge.requests import purge_sessions
from ctxgc.purge.retention import expire_sessions
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.resending.identity import lock_owner
from tests.build import OPERATOR, assistant, rounds, user
from tests.faults.agents import BUDGET, PROXY, check_data
from tests.processes import eventually
from tests.providers import openai_tokens
from tests.upstream import openai_says

pytestmark = pytest.mark.usefixtures("postgresql")


@pytest.mark.parametrize("key", ["", "shared"])
def test_parallel_requests_on_one_history_are_all_collected_and_recorded(
    installation, redis, upstream, new_token, key
):
    """Each gets a reply of its own, so all but the first have to make a branch."""
    numbers = itertools.count()
    upstream.default = lambda request: openai_says(assistant(f"Reply {next(numbers)}"))(request)
    installation.settings |= {"CTXGC_REDIS_URL": redis.url, "CTXGC_OPENAI_UPSTREAM": upstream.url}
    installation.start_worker()
    servers = [installation.serve().url for _ in range(2)]
    headers = {"X-Ctxgc-Token": new_token(), "X-Ctxgc-Budget": str(BUDGET), "X-Ctxgc-Session": key}
    history = [user("Go."), *rounds(15)]

    def ask(server):
        body = {"model": "m", "messages": history}
        response = httpx2.post(server + PROXY, json=body, headers=headers, timeout=120)
        return response.json()["choices"][0]["message"]["content"]

    with ThreadPoolExecutor(6) as threads:
        for turn in range(4):
            first, *_ = list(threads.map(ask, servers * 3))
            history += [assistant(first), user(f"Go on, {turn}.")]

    assert list(Exchange.objects.values_list("fault", flat=True)) == [""] * 24
    assert max(map(openai_tokens, upstream.requests)) <= BUDGET
    replies = Message.objects.filter(parts__text__startswith="Reply ")
    assert len(set(replies.values_list("parts__text"))) == 24
    check_data()


def is_waiting():
    with connection.cursor() as cursor:
        cursor.execute("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
        return cursor.fetchone()[0]


def beside_an_import(owner, first, second, act):
    """Runs `act` while a transaction has one of two sessions, and is about to take the other."""

    def elsewhere():
        with closing(connection):
            return act()

    with ThreadPoolExecutor() as thread:
        with transaction.atomic():
            lock_owner(owner)
            get_session(second.id, lock=True)
            acting = thread.submit(elsewhere)
            eventually(lambda: is_waiting() or acting.done())
            get_session(first.id, lock=True)
        return acting.result()


@pytest.fixture
def pair(transactional_db, new_session):
    return new_session(user("One.")), new_session(user("Two."))


def test_an_edited_policy_reaches_sessions_that_an_import_is_writing_to(owner, pair):
    Session.objects.update(review_at=None)
    beside_an_import(owner, *pair, lambda: save_policy("tracing", {"keep_last_n_messages": 3}))
    assert Session.objects.filter(review_at__lte=timezone.now()).count() == 2


def test_retention_waits_for_an_import(owner, pair, settings):
    settings.RETENTION_DAYS, long_ago = 1, timezone.now() - timedelta(days=2)
    Session.objects.update(updated=long_ago, appended=long_ago)
    for first, second in (pair, pair[::-1]):  # it may come to either first
        Session.objects.update(purging=False)
        assert len(beside_an_import(owner, first, second, expire_sessions)) == 1


def test_a_purge_of_several_sessions_waits_for_an_import(owner, pair):
    ids = [session.id for session in pair]
    assert beside_an_import(owner, *pair, lambda: purge_sessions(ids, OPERATOR)).sessions == ids
