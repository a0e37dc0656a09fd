"""Purges that are cut short, and that meet other work."""

from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from ctxgc.engine.values import State
from ctxgc.errors import NotFound, Refused
from ctxgc.models import Job, Purge, Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.ops.doctor.services import check_jobs
from ctxgc.purge import requests, sessions, strings
from ctxgc.purge.progress import PurgeProgress
from ctxgc.purge.retention import expire_sessions
from ctxgc.purge.work import run_next_purge, run_purge
from ctxgc.sessions.setup import Setup, create_child, update_tags
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, rounds, user, work
from tests.purge.scanning import (
    PIECES,
    SECRET,
    assert_gone,
    done,
    purge_session,
    purge_string,
)
from tests.scripted import SECTIONS, reply
from tests.summaries.test_races import mid_call


@pytest.fixture
def one_step_at_a_time(monkeypatch):
    """Each attempt is stopped, as a shutdown would, once it has changed something."""
    add = PurgeProgress.add

    def add_and_stop(self, *arguments, **options):
        add(self, *arguments, **options)
        self.over.set()

    monkeypatch.setattr(PurgeProgress, "add", add_and_stop)
    monkeypatch.setattr(strings, "REWRITE_BATCH_SIZE", 2)
    monkeypatch.setattr(sessions, "DELETE_BATCH_SIZE", 3)


def steps(purge):
    while purge.active:
        run_next_purge()
        purge.refresh_from_db()
        yield


def test_a_worker_that_was_never_told_the_string_goes_on_step_by_step(
    new_session, one_step_at_a_time
):
    two = [new_session(*[user(SECRET), assistant(SECRET)] * 3) for _ in range(2)]
    purge, count = requests.purge_string(SECRET, None, OPERATOR), 0
    for _ in steps(purge):
        count += 1
        add(two[0], user(SECRET))
        assert [check_session(session.id) for session in two] == [[], []]
    assert count >= 6
    assert (purge.status, purge.places["parts"], purge.session_count) == ("done", 12, 2)
    assert_gone(*PIECES)


def test_a_session_is_gone_from_the_first_moment_though_its_rows_go_slowly(
    new_session, one_step_at_a_time, client, owner
):
    session = new_session(user(SECRET), *rounds(8), title=SECRET, budget=1_500)
    client.force_login(owner)
    purge = requests.purge_sessions([session.id], OPERATOR)
    for _ in steps(purge):
        with pytest.raises(NotFound):
            add(session, user("More."))
    assert (purge.places["messages"], Session.objects.count()) == (17, 0)
    assert session.id in client.get("/purges/").text


def test_one_that_fails_says_so_logs_no_text_and_can_go_on(new_session, monkeypatch, caplog):
    def fail(held, *_, **__):
        raise ValueError(held.raw)

    new_session(user(SECRET))
    purge = requests.purge_string(SECRET, None, OPERATOR)
    with monkeypatch.context() as patch:
        patch.setattr(strings, "scrub_message", fail)
        list(steps(purge))
    assert (purge.status, purge.error) == ("failed", "an internal error (ValueError); see the log")
    assert f"--resume {purge.id}" in next(check_jobs()).advice
    assert "broke off" in caplog.text
    assert SECRET not in caplog.text
    done(requests.retry_purge(purge.id))
    assert_gone(*PIECES)


def test_a_worker_with_another_secret_key_does_not_call_it_done(new_session, settings):
    new_session(user(SECRET))
    purge, key = requests.purge_string(SECRET, None, OPERATOR), settings.SECRET_KEY
    settings.SECRET_KEY = key[::-1]
    list(steps(purge))
    assert purge.status == "failed"
    assert "CTXGC_SECRET_KEY" in purge.error
    settings.SECRET_KEY = key
    done(requests.retry_purge(purge.id))
    assert_gone(*PIECES)


def test_the_doctor_says_when_another_secret_key_lets_it_back_in(db, settings):
    purge = purge_string()
    assert [finding.level for finding in check_jobs()] == ["ok"]
    settings.SECRET_KEY = settings.SECRET_KEY[::-1]
    assert f"purge {purge.id} keeps nothing out" in next(check_jobs()).text
    requests.lift_bans(purge.id, OPERATOR)
    assert [finding.level for finding in check_jobs()] == ["ok"]


def test_whoever_waits_for_it_is_told_of_an_outage_and_it_can_go_on(new_session, monkeypatch):
    def fail(*_, **__):
        if tries.pop():
            raise OperationalError
        pytest.fail("it is tried again and again")

    new_session(user(SECRET))
    purge, tries = requests.purge_string(SECRET, None, OPERATOR), [False, True, True]
    with monkeypatch.context() as patch:
        patch.setattr(strings, "scrub_message", fail)
        with pytest.raises(OperationalError):
            run_purge(purge)
    done(purge)
    assert_gone(*PIECES)


def test_a_summary_under_way_commits_nothing_and_is_made_again(
    transactional_db, new_session, provider
):
    session = new_session(user(SECRET), *rounds(12), policy="threshold")
    provider.default = lambda _: reply(SECTIONS.format(SECRET))
    with mid_call(session, provider):
        purge_string()
    assert not session.summaries.exists()
    provider.default = lambda _: reply(SECTIONS.format("Clean."))
    assert work(session).status == "done"
    assert_gone(*PIECES)


def test_a_summary_under_way_ends_quietly_with_its_session(
    transactional_db, new_session, provider, caplog
):
    session = new_session(user(SECRET), *rounds(12), policy="threshold")
    with suppress(Job.DoesNotExist), mid_call(session, provider):
        purge_session(session)
    assert caplog.text == ""
    assert_gone(*PIECES)


def test_a_session_with_children_goes_only_with_them(new_session, owner):
    session = new_session(user("Go."))
    create_child(session.id, owner, OPERATOR, Setup())
    with pytest.raises(Refused, match="branches or sub-agents"):
        requests.purge_sessions([session.id], OPERATOR)
    assert (Session.objects.filter(purging=False).count(), Purge.objects.count()) == (2, 0)


def age(*sessions):
    ids = [session.id for session in sessions]
    Session.objects.filter(id__in=ids).update(updated=timezone.now() - timedelta(days=32))


def test_retention_takes_only_families_that_nothing_keeps(new_session, owner, settings):
    old, pinned, tagged, parent, old_parent, fresh = (new_session(user("Go.")) for _ in range(6))
    set_state(pinned.id, State.PINNED, OPERATOR, part_ids=[1])
    update_tags(tagged.id, OPERATOR, add=["keep"])
    active, idle = (create_child(s.id, owner, OPERATOR, Setup()) for s in (parent, old_parent))
    age(old, pinned, tagged, parent, old_parent, idle)
    assert expire_sessions() == []
    settings.RETENTION_DAYS = 30
    (purge,) = map(done, expire_sessions())
    assert (purge.actor, purge.kind, purge.session_count) == ("retention", "retention", 3)
    assert set(Session.objects.all()) == {pinned, tagged, parent, active, fresh}


def test_an_expired_conversation_comes_back_only_if_it_goes_on(load, resend, settings):
    history = [user("Go."), assistant("Ok."), user("More.")]
    age(load({"messages": history})[0].session, resend(*history).session)
    settings.RETENTION_DAYS = 30
    done(*expire_sessions())
    assert "was purged" in load({"messages": history})[0].reason
    assert load({"messages": [*history, assistant("Later.")]})[0].added == 4
    assert resend(*history).session.message_count == 3
