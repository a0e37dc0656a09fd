import re

import pytest

from ctxgc.accounts import tokens
from ctxgc.models import Session, Token, User
from tests.build import user

BODIES = {
    "messages": {"messages": [user("x")]},
    "state": {"state": "PRUNED", "part_ids": [1]},
    "summary": {"text": "x"},
    "revert": {"version": 1},
    "purges": {"kind": "sessions"},
    "preview": {"kind": "sessions"},
    "tools": {"name": "clear_garbage_collector_logs"},
}


@pytest.fixture
def routes(client, db):
    """Every operation in the OpenAPI document, so that a new one can't be left open."""
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    return [
        (method.upper(), path.removeprefix("/api/v1")) for path in paths for method in paths[path]
    ]


def visit(api, route, session):
    method, path = route
    url = re.sub(r"\{\w+\}", "1", path.replace("/sessions/{id}", session))
    body = None if method == "GET" else BODIES.get(path.split("/")[-1], {})
    return api(method, f"{url}?q=x", body).status_code


def test_no_route_answers_without_a_valid_token(api, routes):
    session = api.session(user("Secret."))
    tokens.revoke(Token.objects.get())
    assert len(routes) > 20
    for secret in (api.secret, "", "ctxgc_guess"):
        api.secret = secret
        assert {visit(api, route, session) for route in routes} == {401}


@pytest.mark.parametrize(
    ("change", "statuses"),
    [({"is_active": False}, [401, 200, 401]), ({"is_admin": False}, [200, 200, 401])],
)
def test_a_token_does_not_keep_for_its_maker_what_was_taken_away(api_as, change, statuses):
    callers = [api_as(role) for role in ("viewer", "agent", "operator")]
    User.objects.get().memberships.create(project_id="default", role="viewer")
    User.objects.update(**change)
    assert [caller("GET", "/sessions").status_code for caller in callers] == statuses


def test_a_viewer_reads_everything_and_writes_nothing(api, api_as, routes):
    session, viewer = api.session(user("Secret.")), api_as("viewer")
    assert viewer.ok("GET", f"{session}/history")["messages"] == [user("Secret.")]
    assert {visit(viewer, route, session) for route in routes if route[0] != "GET"} == {403}


def test_an_agent_sees_nothing_of_anothers_session_until_it_is_given_it(api, api_as, routes):
    session, other = api.session(user("Secret.")), api_as("agent")
    api.ok("POST", f"{session}/state", BODIES["state"])
    assert {visit(other, route, session) for route in routes if "{id}" in route[1]} == {404}
    lists = [("/sessions", "sessions"), ("/search?q=secret", "results"), ("/log", "runs")]
    assert not any(other.ok("GET", url)[key] for url, key in lists)
    assert other("POST", "/sessions", {"parent": session.split("/")[-1]}).status_code == 422

    tokens.grant_session(Token.objects.latest("id"), Session.objects.get())
    assert all(other.ok("GET", url)[key] for url, key in lists)


def test_an_agent_can_neither_override_nor_undo_an_operator(api, api_as):
    session = api.session(user("Rule."))
    api_as("operator").ok("POST", f"{session}/state", {"state": "PINNED", "part_ids": [1]})
    assert api("POST", f"{session}/state", BODIES["state"]).status_code == 409
    assert api("POST", f"{session}/undo").status_code == 409


def test_a_rotated_token_keeps_its_sessions_and_its_old_secret_stops(api):
    session, fresh = api.session(), tokens.rotate(Token.objects.get())
    assert api("GET", session).status_code == 401
    api.secret = fresh
    assert api("GET", session).status_code == 200


def test_the_docs_page_loads_nothing_from_another_host(client, db):
    page = client.get("/api/v1/docs").text
    assert "/static/ninja/swagger-ui-bundle.js" in page
    assert not re.search(r'(src|href)="(https?:)?//', page)
