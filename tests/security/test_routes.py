"""Every route, as every caller, against the table in routes.py."""

import warnings

import httpx2
import pytest
from django.apps import apps

from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.llm.tools import TOOLS
from ctxgc.models import Token
from ctxgc.proxy.app import COLLECTED, COUNTED
from ctxgc.server import asgi
from tests.build import user
from tests.security import routes
from tests.security.routes import ANYONE, METHODS
from tests.security.world import PRIVATE

pytestmark = [pytest.mark.slow, pytest.mark.sqlite]  # who may does not depend on the database

# An admin is in the same place as anyone at the API, and a token is at the console.
CALLERS = {
    "console": (routes.CONSOLE, {*routes.PEOPLE, "anonymous", "operator token", "inactive admin"}),
    "admin": (routes.ADMIN_SITE, {*routes.PEOPLE, "anonymous", "operator token"}),
    "api": (routes.API, {*routes.PROGRAMS, "anonymous", "revoked token", "admin"}),
}
# A GET that writes: the link's secret does what a CSRF token would.
SAFE_WRITES = {"login/<secret>/"}


@pytest.fixture(autouse=True)
def _streams_are_read_at_once():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "StreamingHttpResponse must consume")
        yield


def refused(response, route):
    if route.startswith(("api/", "metrics")):
        return response.status_code in (401, 403, 404, 405)
    if route == "admin/login/":  # it sends an admin, as it does anyone, to the console's
        return response.status_code == 403
    sent_away = response.get("Location", "").startswith(("/login/?", "/admin/login/?"))
    # The admin's sign-out sends others to its first page.
    sent_away |= route == "admin/logout/" and response.get("Location") == "/admin/"
    return sent_away or response.status_code in (403, 405)


def test_every_route_is_in_the_table():
    assert set(routes.discover()) == set(routes.DJANGO)
    assert set(asgi.MOUNTS) == set(routes.MOUNTS)
    assert set(TOOLS) == set(routes.TOOLS)
    others = [p.proxy_path + path for p in PROVIDERS.values() for path in p.stateless_paths]
    listings = (("GET", p.proxy_path + p.models_path) for p in PROVIDERS.values())
    assert {*(("POST", path) for path in (*COLLECTED, *COUNTED, *others)), *listings} == {
        (method, path) for path, methods in routes.PROXY.items() for method in methods
    }


@pytest.mark.parametrize("part", CALLERS)
def test_a_route_lets_in_those_whom_the_table_names_and_for_others_changes_nothing(world, part):
    table, callers = CALLERS[part]
    wrong = []
    for route, methods in table.items():
        path = world.path(route) + ("?q=tulip" if route.endswith("search") else "")
        for method, allowed in methods.items():
            body = world.body(route) if part == "api" and method != "GET" else b""
            for caller in callers:
                response = world.ask(caller, method, path, body)
                let_in = caller in allowed or (
                    route == "admin/login/" and caller not in routes.PEOPLE
                )
                reads = method == "GET" and route not in SAFE_WRITES
                sees = let_in and caller in {*routes.PEOPLE, *routes.ITS_READERS}
                if (
                    refused(response, route) == let_in
                    or (response.wrote and (reads or not let_in))
                    or (PRIVATE in response.said and not sees)
                ):
                    wrong.append((caller, method, route, response.status_code, response.wrote[:1]))
    assert wrong == []


@pytest.mark.parametrize("part", CALLERS)
def test_a_method_that_the_table_lacks_is_refused(world, part):
    """Django's admin takes any method for a GET, so there it is an operator who tries."""
    strongest = {"console": "admin", "admin": "operator", "api": "operator token"}[part]
    wrong = []
    for route, methods in CALLERS[part][0].items():
        path = world.path(route)
        for method in (method for method in METHODS if method not in methods):
            as_get = method == "HEAD" and "GET" in methods and part == "console"
            allowed = methods["GET"] if as_get else ()
            for caller in {"anonymous", "viewer" if as_get else strongest}.difference(allowed):
                response = world.ask(caller, method, path)
                open_to_all = methods.get("GET") == ANYONE or route == "admin/login/"
                if response.wrote or not (refused(response, route) or open_to_all):
                    wrong.append((caller, method, route, response.status_code))
    assert wrong == []


def test_every_write_with_a_cookie_needs_the_csrf_token(world):
    for route in routes.CONSOLE | routes.ADMIN_SITE:
        response = world.ask("admin", "POST", world.path(route), **{"X-CSRFToken": ""})
        assert "That form has expired" in response.said, route
        assert (response.status_code, response.wrote) == (403, []), route


def test_the_csrf_token_is_no_use_from_another_site(world):
    path = world.path("sessions/<id>/summary/reset/")
    assert world.ask("admin", "POST", path, Origin="http://elsewhere.test").status_code == 403
    assert world.ask("admin", "POST", path, Origin="http://testserver").wrote


def stored():
    models = (m for m in apps.get_app_config("ctxgc").get_models() if m is not Token)
    return {model: list(model.objects.order_by("pk").values()) for model in models}


@pytest.fixture
def http(server):
    with httpx2.Client(base_url=server, timeout=60) as client:
        yield client


def test_the_proxy_passes_on_only_for_those_whom_the_table_names(http, world, upstream):
    body = {"model": "m", "messages": [user("Hello.")]}
    walk = [
        (caller in methods.get(method, ()), caller, method, path)
        for path, methods in routes.PROXY.items()
        for method in METHODS
        for caller in (sorted(ANYONE) if method in methods else ("anonymous", "operator token"))
    ]

    def status(caller, method, path):
        named = {"X-Ctxgc-Session": world.session.id}
        return http.request(
            method, path, json=body, headers=world.credentials(caller) | named
        ).status_code

    before = stored()
    assert {status(*each) for allowed, *each in walk if not allowed} == {401, 403}
    assert (stored(), upstream.requests) == (before, [])
    for allowed, caller, method, path in walk:
        if allowed:  # the scripted provider has no GET, and says so
            assert status(caller, method, path) == (200 if method == "POST" else 501)
    assert list(world.session.messages.values()) == before[world.session.messages.model]


def test_a_turns_shorter_way_through_the_server_keeps_to_the_table(http, world):
    for rest, method in (("context", "GET"), ("messages", "POST")):
        route = f"api/v1/sessions/<id>/{rest}"
        for caller in ANYONE:
            before = world.session.messages.count()
            response = http.request(
                method, world.path(route), json=world.body(route), headers=world.credentials(caller)
            )
            allowed = caller in routes.API[route][method]
            assert response.status_code in ((200,) if allowed else (401, 403, 404)), caller
            assert world.session.messages.count() - before == (allowed and method == "POST")


def test_a_tool_runs_only_for_those_whom_the_table_names(http, world):
    def ran(caller, name, arguments):
        headers, call = world.credentials(caller), {"name": name, "arguments": arguments}
        by_api = http.post(world.path("api/v1/sessions/<id>/tools"), json=call, headers=headers)
        by_mcp = http.post(
            f"/mcp?session={world.session.id}",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
            headers=headers | {"Accept": "application/json, text/event-stream"},
        )
        return {
            by_api.is_success and not by_api.json()["is_error"],
            by_mcp.is_success and not by_mcp.json()["result"]["isError"],
        }

    before = stored()
    for name, (allowed, arguments) in routes.TOOLS.items():
        for caller in CALLERS["api"][1] - allowed:
            assert ran(caller, name, arguments) == {False}, (caller, name)
    for method in set(METHODS) - {"POST"}:
        answers = [
            http.request(method, "/mcp", headers=world.credentials(caller)).status_code
            for caller in ("anonymous", "operator token")
        ]
        assert answers == [401, 405]
    assert stored() == before
    for name, (allowed, arguments) in routes.TOOLS.items():
        for caller in allowed:
            assert ran(caller, name, arguments) == {True}, (caller, name)


def test_no_mount_answers_to_a_host_that_is_not_allowed(http, world, upstream, caplog):
    for path in (*routes.MOUNTS.values(), "/healthz", "/login/", "/admin/"):
        headers = world.credentials("operator token") | {"Host": "elsewhere.test"}
        response = http.get(path, headers=headers)
        assert (response.status_code, "CTXGC_ALLOWED_HOSTS" in response.text) == (400, True), path
    assert not caplog.records
