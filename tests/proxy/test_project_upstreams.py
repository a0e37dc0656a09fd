"""A project's own upstreams, and where the server's keys go."""

import httpx2
import pytest

from ctxgc.accounts.projects import create_project
from ctxgc.models import Project, Session
from ctxgc.ops.doctor.endpoints import check_endpoints
from tests.build import user
from tests.scripted import Provider
from tests.web.pages import words


@pytest.fixture
def theirs(db, upstream, monkeypatch):
    """The upstream of the project `team`, beside the server's."""
    monkeypatch.setenv("CTXGC_OPENAI_API_KEY", "servers-key")
    monkeypatch.setenv("TEAM_KEY", "teams-key")
    create_project("team", budget=9_000)
    with Provider() as provider:
        Project.objects.filter(name="team").update(
            openai_upstream=provider.url, openai_key_variable="TEAM_KEY"
        )
        yield provider


def keys(provider):
    return [{k.lower(): v for k, v in h.items()}.get("authorization") for h in provider.headers]


def test_each_key_goes_only_to_its_own_upstream(server, upstream, theirs, new_token, monkeypatch):
    def turn(secret, **headers):
        return httpx2.post(
            f"{server}/proxy/openai/v1/chat/completions",
            json={"model": "m", "messages": [user("Hello.")]},
            headers={"X-Ctxgc-Token": secret, **headers},
            timeout=60,
        )

    ours, teams = new_token(), new_token(project="team")
    turn(ours)
    turn(teams)
    monkeypatch.delenv("TEAM_KEY")
    turn(teams, Authorization="Bearer callers-key")
    refused = turn(teams)
    assert (refused.status_code, "TEAM_KEY is not set" in refused.text) == (401, True)
    Project.objects.update(openai_key_variable="")
    turn(teams)
    assert keys(upstream) == ["Bearer servers-key"]
    assert keys(theirs) == ["Bearer teams-key", "Bearer callers-key", None]
    assert set(Session.objects.values_list("project", "budget")) == {
        ("default", None),
        ("team", 9_000),
    }


@pytest.mark.parametrize(
    ("has_url", "variable", "cause"),
    [
        (True, "sk-pasted-key", "not the key itself"),
        (True, "CTXGC_SECRET_KEY", "own secrets"),
        (True, "CTXGC_OPENAI_API_KEY", "key for another server"),
        (False, "TEAM_KEY", "Give the URL"),
    ],
)
def test_the_admin_refuses_a_key_that_is_not_this_upstreams(
    console, theirs, has_url, variable, cause
):
    form = {"openai_upstream": theirs.url * has_url, "openai_key_variable": variable}
    assert cause in words(console.post("/admin/ctxgc/project/team/change/", form))


def test_an_upstream_set_in_the_admin_turns_the_route_on(console):
    assert "The OpenAI proxy is off" in words(console.get("/connect/"))
    console.post("/admin/ctxgc/project/default/change/", {"openai_upstream": "http://127.0.0.1:1"})
    assert "The OpenAI proxy is off" not in words(console.get("/connect/"))


def test_the_doctor_names_a_projects_key_variable_that_is_unset(theirs, monkeypatch):
    monkeypatch.delenv("TEAM_KEY")
    assert "project team: TEAM_KEY is not set" in str(list(check_endpoints()))
