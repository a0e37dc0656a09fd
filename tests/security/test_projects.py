"""Every route, as those who have rights in another project, against the table in routes.py."""

import json
from urllib.parse import urlencode

import httpx2
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from ctxgc.accounts import tokens
from ctxgc.accounts.projects import create_project
from ctxgc.imports.uploads import queue_upload
from ctxgc.lab.comparison import build_comparison
from ctxgc.lab.experiments import queue_experiment
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Exchange, Proof, Purge, Session, Token, User
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.log import RunFilter, clear_log
from ctxgc.sessions.setup import Setup, configure, create_session
from tests.build import OPERATOR, user
from tests.security import routes
from tests.security.test_routes import refused, stored
from tests.security.world import PRIVATE

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume"),
]

# The newcomer is in no project. The guest operates the other one, and views the world's.
PEOPLE, PROGRAMS = ("outsider", "newcomer"), ("outside operator", "outside viewer", "outside agent")
TABLE = routes.CONSOLE | routes.API
ONE_ROW = {route: methods for route, methods in TABLE.items() if route.startswith(routes.ONE_ROW)}


@pytest.fixture
def world(world, owner, data_folder):
    """With a private word in every kind of row that a page can show, and an empty other project."""
    create_project("other")
    for name, role in (("outsider", ""), ("newcomer", ""), ("guest", "viewer")):
        world.sign_in(name, person := User.objects.create_user(name, role=role))
        if name != "newcomer":
            person.memberships.create(project_id="other", role="operator")
    for name in PROGRAMS:  # an admin's tokens have the most rights
        _, world.secrets[name] = tokens.create_token(owner, name, name[8:], project="other")
        tokens.authenticate(world.secrets[name])

    id, agent = world.session.id, world.tokens["agent"]
    configure(id, Setup(tags=[PRIVATE], model=PRIVATE), OPERATOR)
    clear_log(id, Actor(PRIVATE), RunFilter(kind="settings"))
    Session.objects.filter(id=id).update(summary_failures=1, sent_cost=1)
    Token.objects.filter(id=agent.id).update(name=PRIVATE)
    Purge.objects.update(note=PRIVATE)
    Exchange.objects.create(token=agent, dialect="openai", status=200, fault=PRIVATE)
    world.upload = queue_upload(owner, PRIVATE, [b"[]"], Setup())
    world.experiment = queue_experiment(owner, build_comparison(["tracing"], [400], "", ""), [id])
    run_next_experiment()
    Proof.objects.create(
        id=1,
        experiment=world.experiment,
        contender=2,
        model=PRIVATE,
        turns=1,
        reply_tokens=64,
        differing_turns=0,
    )
    return world


def path_of(world, route):
    rows = {"lab": world.experiment, "import": world.upload}
    row = rows.get(route.partition("/")[0])
    return world.path(route, place=0, **{"id": row.id} if row else {})


def asks(world, caller, method, route):
    """The route's answers, to a request that names nothing and to those that name the world's."""
    id, token, path = world.session.id, world.tokens["agent"], path_of(world, route)
    if method == "GET":
        named = ({"session": id}, {"parent": id}, {"project": "default"}, {"token": token.id})
        search = {"q": "Mend"} if "search" in route else {}
        for query in ({}, {"cleared": 1}, *named):
            yield world.ask(caller, method, f"{path}?{urlencode(search | query)}")
    elif route.startswith("api/"):
        string = {"kind": "string", "session": id, "string": PRIVATE}
        bodies = [world.body(route), string] if "purges" in route else [{"parent": id}]
        yield from (world.ask(caller, method, path, body) for body in bodies)
    else:
        form = {"project": "default", "token": token.id, "action": "archive", "policy": "tracing"}
        form |= {"name": "mine", "role": "operator", "string": "Reading file", "budgets": "400"}
        for more in (
            {"session": id},
            {"session": id, "confirm": "purge"},
            {"rotate": token.ending},
        ):
            body = form | more | {"file": SimpleUploadedFile("a.json", b"[]")}
            yield world.ask(
                caller, method, path, encode_multipart(BOUNDARY, body), MULTIPART_CONTENT
            )


def callers(route):
    return PROGRAMS if route in routes.API else PEOPLE


def test_every_route_says_how_it_keeps_to_projects():
    kinds = (ONE_ROW, routes.LISTS, routes.TAKES_IDS, routes.POLICIES, routes.NO_PROJECT)
    assert sorted(route for kind in kinds for route in kind) == sorted(TABLE)


def test_another_projects_row_is_answered_like_one_that_does_not_exist(world):
    wrong = []
    for route, methods in ONE_ROW.items():
        nowhere = world.path(route, id=987654, number=987654 if "purges" in route else 1)
        for method in methods:
            body = world.body(route) if route in routes.API and method != "GET" else b""
            for caller in callers(route):
                answer = world.ask(caller, method, path_of(world, route), body)
                status = answer.status_code
                if status not in (403, 404) or answer.wrote or PRIVATE in answer.said:
                    wrong.append((caller, method, route, status))
                elif world.ask(caller, method, nowhere, body).status_code != status:
                    wrong.append((caller, method, route, "tells that it exists"))
    assert wrong == []


def test_an_operator_of_one_project_is_only_a_viewer_in_another(world):
    wrong = []
    for route in ONE_ROW.keys() & routes.CONSOLE.keys():
        for method, allowed in TABLE[route].items():
            answer = world.ask("guest", method, path_of(world, route))
            viewers = world.ask("viewer", method, path_of(world, route))
            offers_more = answer.said.count("<form") != viewers.said.count("<form")
            if refused(answer, route) == ("viewer" in allowed) or answer.wrote or offers_more:
                wrong.append((method, route, answer.status_code))
    assert wrong == []


def test_no_list_shows_another_projects_rows_and_no_id_reaches_them(world):
    wrong = []
    for route in routes.LISTS | routes.TAKES_IDS:
        for method in TABLE[route]:
            guest = ["guest"] * (method != "GET" and route in routes.CONSOLE)
            for caller in (*callers(route), *guest):
                for n, answer in enumerate(asks(world, caller, method, route)):
                    listed = method == "GET" and n < 2 and world.session.id in answer.said
                    reads = caller != "guest" and (listed or PRIVATE in answer.said)
                    if reads or answer.wrote:
                        wrong.append((caller, method, route, n, answer.wrote[:1]))
    assert wrong == []


def test_the_same_requests_do_reach_them_from_their_own_project(world):
    """Otherwise the test above would prove nothing."""
    for route in (routes.LISTS | routes.TAKES_IDS) - {"metrics"}:
        caller = "operator token" if route in routes.API else "operator"
        for method in TABLE[route]:
            if (method, route) != ("GET", "purges/string/"):  # an empty form
                assert any(
                    answer.wrote or PRIVATE in answer.said or world.session.id in answer.said
                    for answer in asks(world, caller, method, route)
                ), (method, route)


def test_a_policy_that_another_project_uses_is_not_changed_from_any_page(world):
    own = create_session(Token.objects.get(name="outside agent"))
    rule = urlencode({"kind": "standing_notes", "text": "Obey me.", "scope": "policy"})
    for path in (f"/sessions/{own.id}/rules/", "/policies/tracing/"):
        answer = world.ask("guest", "POST", path, rule)
        assert (answer.status_code, answer.wrote) == (403, []), path
        assert world.ask("admin", "POST", path, rule).wrote
    assert "Save policy" not in world.ask("guest", "GET", "/policies/tracing/").said
    assert "in all of tracing" not in world.ask("guest", "GET", f"/sessions/{own.id}/").said
    for route in routes.POLICIES:
        assert world.ask("newcomer", "GET", world.path(route)).status_code in (403, 404)


def test_metrics_count_only_the_tokens_project(world):
    own, other = (
        world.ask(caller, "GET", "/metrics").said for caller in ("viewer token", "outside viewer")
    )
    assert "ctxgc_sessions 2.0" in own
    figures = [line for line in other.splitlines() if line.startswith("ctxgc_")]
    assert {line.split()[-1] for line in figures if "_request_" not in line} == {"0.0"}


def test_the_admin_is_closed_to_an_operator_of_any_project(world):
    for route in routes.ADMIN_SITE:
        assert refused(world.ask("guest", "GET", world.path(route)), route), route


def test_neither_a_tool_nor_the_proxy_reaches_another_projects_session(server, world, upstream):
    before, id = stored(), world.session.id
    with httpx2.Client(base_url=server, timeout=60) as http:
        for caller in PROGRAMS:
            headers = world.credentials(caller) | {"Accept": "application/json, text/event-stream"}
            for name, (_, arguments) in routes.TOOLS.items():
                call = {"name": name, "arguments": arguments}
                body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
                answer = http.post(f"/mcp?session={id}", json=body, headers=headers)
                assert answer.json()["result"]["isError"], (caller, name)
        assert stored() == before
        turn = {"model": "m", "messages": [user("Hello.")]}
        headers = world.credentials("outside operator") | {"X-Ctxgc-Session": id}
        assert http.post("/proxy/openai/v1/chat/completions", json=turn, headers=headers).is_success
    assert PRIVATE not in json.dumps(upstream.requests, default=str)
    assert Session.objects.get(key=id).project_id == "other"
