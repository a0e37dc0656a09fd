import json
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from ctxgc.engine.triggers import Trigger
from ctxgc.formats.archive import Archive
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.archives import unpack
from ctxgc.imports.exports import archive_rows
from ctxgc.imports.files import Importer, import_sources
from ctxgc.models import Session
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.undo import undo
from ctxgc.summaries import scheduled
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.queueing import queue_job
from ctxgc.summaries.scheduled import sweep_sessions
from tests.build import OPERATOR, add, rounds, sent, sent_text, user, work
from tests.scripted import error

FITS = [user("Go."), *rounds(27)]  # in a budget of 8,000, and nearly fills it


def hours_pass():
    then = timezone.now() - timedelta(hours=2)
    Session.objects.update(appended=then, paused_until=None)
    Session.objects.exclude(review_at=None).update(review_at=then)


def test_an_idle_session_near_its_trigger_is_summarized_and_a_small_one_is_not(
    new_session, provider
):
    near, small = (
        new_session(user("Go."), *rounds(n), policy="threshold", window=8000) for n in (18, 8)
    )
    sweep_sessions()
    assert active_job(near) is None
    hours_pass()
    sweep_sessions()
    assert work(near).trigger == "idle"
    assert "Reply 1." in sent_text(near)
    assert active_job(small) is None


def test_under_tracing_a_waiting_summary_enters_once_the_session_is_idle(new_session, provider):
    session = new_session(user("Go."), *rounds(30), budget=4000)
    work(session)
    hours_pass()
    sweep_sessions()
    assert "Reply 1." in sent_text(session)


def test_a_session_over_its_trigger_is_tried_again_after_the_pause(new_session, provider):
    provider.script = [error(401, "Bad key")]
    session = new_session(
        user("Go."), *rounds(12), policy="threshold", trigger_tokens=1000, idle_minutes=0
    )
    assert work(session).status == "failed"
    sweep_sessions()
    assert active_job(session) is None
    hours_pass()
    sweep_sessions()
    assert work(session).status == "done"


@pytest.fixture(params=["tracing", "threshold"])
def imported(owner, provider, tmp_path, request):
    path = tmp_path / "log.json"
    path.write_text(json.dumps(FITS))
    importer = Importer(owner, OPERATOR, Setup(policy=request.param, budget=8000))
    return next(import_sources(unpack_file(InputFile("log", path.name), path), importer)).session


def test_an_import_that_fits_stays_whole_even_after_an_edit_of_its_policy(imported):
    save_policy(imported.policy.name, imported.policy.settings | {"idle_minutes": 30})
    hours_pass()
    sweep_sessions()
    assert (sent(imported), active_job(imported)) == (FITS, None)


def test_a_live_sessions_archive_is_an_import_like_any_other(new_session, owner, provider):
    live = new_session(*FITS, budget=8000)
    archive = Archive(iter(list(archive_rows(live))))
    add(live, user("More."))
    copy, _ = unpack(archive, owner)
    hours_pass()
    sweep_sessions()
    assert (sent(copy), active_job(copy)) == (FITS, None)
    assert active_job(live)


def test_an_idle_job_that_is_already_queued_for_an_import_is_dropped(imported, provider):
    queue_job(imported, Trigger.IDLE, OPERATOR)
    assert work(imported).status == "cancelled"
    assert (sent(imported), provider.requests) == (FITS, [])


@pytest.mark.parametrize("cause", ["enrolled", "continued"])
def test_an_import_is_compressed_when_idle_once_it_is_enrolled_or_continued(imported, cause):
    if cause == "enrolled":
        configure(imported.id, Setup(overrides={"idle_minutes": 60}), OPERATOR)
    else:
        add(imported, user("Go on."))
    hours_pass()
    sweep_sessions()
    assert work(imported).trigger == "idle"


def test_the_sweep_leaves_an_undo_standing(new_session):
    history = [user("Go."), *rounds(30)]
    session = new_session(*history, budget=4000)
    undo(session.id, OPERATOR)
    hours_pass()
    sweep_sessions()
    assert sent(session) == history


def test_an_edited_policy_reaches_sessions_that_nobody_writes_to(new_session):
    session = new_session(user("Go."), *rounds(30))
    save_policy("tracing", {"trigger_tokens": 4000})
    sweep_sessions()
    session.refresh_from_db()
    assert session.payload_tokens < 4000


def test_a_sweep_with_nothing_due_is_two_queries(new_session, django_assert_num_queries):
    new_session(user("Go."))
    hours_pass()
    sweep_sessions()
    with django_assert_num_queries(2):
        sweep_sessions()


def test_an_outage_does_not_put_a_session_off(new_session, monkeypatch):
    def fail(_):
        raise OperationalError

    new_session(user("Go."))
    Session.objects.update(review_at=(due := timezone.now()))
    monkeypatch.setattr(scheduled, "collect_if_due", fail)
    with pytest.raises(OperationalError):
        sweep_sessions()
    assert Session.objects.get().review_at == due
