"""The alert "Summary failing" ends with its cause."""

import pytest

from ctxgc.models import Endpoint
from ctxgc.ops.alerts import problems_by_session
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.setup import Setup, configure
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.scheduled import sweep_sessions
from tests.build import OPERATOR, rounds, user, work
from tests.scripted import error
from tests.web.pages import form_with, url, words


@pytest.fixture(params=[401, 503], ids=["failed", "retrying"])
def session(request, provider, new_session):
    Endpoint.objects.create(name="own", url=provider.url)
    save_policy("mine", {"endpoint": "own", "keep_last_n_messages": 2})
    session = new_session(user("Fix it."), *rounds(20), policy="mine", budget=3_000)
    good, provider.default = provider.default, error(request.param, "No")
    work(session)
    provider.default = good
    assert failing(session)
    return session


def failing(session):
    return "summary_failing" in problems_by_session([session.id])[session.id]


def test_it_ends_when_summaries_are_switched_off(console, session):
    configure(session.id, Setup(overrides={"low_water": 0.6}), OPERATOR)
    assert failing(session)
    save_policy("mine", {"endpoint": "own", "enabled": False})
    sweep_sessions()
    assert not failing(session)
    assert active_job(session) is None
    assert "failed" not in words(console.get(url(session)))


@pytest.mark.parametrize("way", ["edit", "test in the admin", "test in the settings"])
def test_a_mended_endpoint_ends_it_and_is_tried_at_once(
    console, session, way, django_capture_on_commit_callbacks
):
    id = Endpoint.objects.get().id
    if way == "edit":
        page = f"/admin/ctxgc/endpoint/{id}/change/"
        with django_capture_on_commit_callbacks(execute=True):
            console.post(page, form_with(console.get(page), "url") | {"model": "gpt-4o"})
    elif way == "test in the admin":
        console.post("/admin/ctxgc/endpoint/", {"action": "test", "_selected_action": id})
    else:
        console.post(url(session, "settings/test/"))
    assert not failing(session)
    assert work(session).status == "done"
    assert session.summary


def test_a_test_that_fails_leaves_it(console, provider, session):
    provider.default = error(401, "No")
    console.post(url(session, "settings/test/"))
    assert failing(session)
