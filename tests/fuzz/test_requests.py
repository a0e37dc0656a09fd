"""Odd text in each parameter, field, header and cookie of each route gives no error of ours."""

import contextlib
import json
import logging
import re
from html import unescape
from urllib.parse import quote, urlencode

import httpx2
import pytest
from django.http import QueryDict
from hypothesis import strategies as st

from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Endpoint, Experiment, Preset, Token
from tests.fuzz import samples
from tests.fuzz.search import damaged, search, where
from tests.security import routes

pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")

# NUL, half a character, a number too large for any column, and text too long for most.
ODD = [b"a\x00b", b"\xed\xa0\x80\xc2\xb2", b"9" * 30, b"x" * 300]
JSON_FIELDS = ("overrides", "settings", "parameters", "tool_max_depths")
ODD_JSON = [b'{"\\u0000": 1}', b'{"\\ud800": 1}', b'{"a": NaN}', b"[" * 5_000]
HEADERS = (
    *("Authorization", "Content-Type", "Cookie", "Origin", "Referer", "Idempotency-Key", "Accept"),
    *("HX-Current-URL", "HX-Target", "HX-Trigger", "Triggering-Event", "X-CSRFToken", "Host"),
    *(f"X-Ctxgc-{name}" for name in ("Token", "Session", "Budget", "Policy", "Mode")),
    *("X-Forwarded-For", "X-Api-Key", "Mcp-Protocol-Version", "Range", "If-Modified-Since"),
)
ODD_HEADERS = [
    *(b"\xff\xed\xa0\x80", b"http://[", b"9" * 5_000, b"a; b*=c'd'%41", b"[" * 5_000),
    *(b"text/plain; charset=hex", b"multipart/form-data", b'ctxgc_session="\\000aaaaaaaaaa"'),
]


class Faults(logging.Handler):
    """What is logged as an error, by its place, with the request that led to it."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.seen, self.asked, self.count = {}, "", 0

    def emit(self, record):
        if error := record.exc_info and record.exc_info[1]:
            self.seen.setdefault(where(error), f"{error!a:.150}\n  from {self.asked!a:.900}")

    def note(self, *asked):
        self.asked, self.count = asked, self.count + 1

    def check(self):
        print(f"{self.count:,} requests")
        assert not self.seen, "\n".join(f"{at}: {seen}" for at, seen in self.seen.items())


@pytest.fixture
def faults():
    logging.root.addHandler(handler := Faults())
    yield handler
    logging.root.removeHandler(handler)


@pytest.fixture
def read(monkeypatch):
    """The names that views have looked up in a query or a form."""
    names = set()
    for method in ("__getitem__", "getlist"):
        original = getattr(QueryDict, method)

        def noting(self, name, *rest, original=original, **options):
            names.add(name)
            return original(self, name, *rest, **options)

        monkeypatch.setattr(QueryDict, method, noting)
    return names


def fields_in(page):
    """What its forms would send as they stand."""
    found = re.findall(r'<input[^>]* name="([^"]+)"[^>]* value="([^"]*)"', page)
    found += re.findall(r'(?s)<textarea[^>]* name="([^"]+)"[^>]*>(.*?)<', page)
    for name, options in re.findall(r'(?s)<select[^>]* name="([^"]+)"(.*?)</select>', page):
        found += [(name, value) for value in re.findall(r'value="([^"]*)" selected', options)]
    return {name: unescape(value) for name, value in found}


@pytest.mark.parametrize("part", ["CONSOLE", "ADMIN_SITE", "API"])
def test_parameters_and_fields(world, faults, read, part, provider):
    world.client.raise_request_exception = False
    caller = "operator token" if part == "API" else "admin"
    sound = {"state": "PINNED", "part": 1, "first": 1, "last": 2, "version": 1, "budget": 900}
    sound |= {"token": Token.objects.first().id, "name": "new", "role": "agent", "text": "Mine."}
    sound |= {"session": world.session.id, "policy": "tracing", "budgets": "1k", "action": "tag"}
    sound |= {"tags": "a", "confirm": "purge", "string": "a-leaked-key-0043", "username": "admin"}
    Endpoint.objects.create(name="local", url=provider.url, model="m")
    Preset.objects.create(name="cold", parameters={"temperature": 0})
    world.client.post("/lab/", sound, headers=world.credentials("admin"))
    assert run_next_experiment()

    def ask(method, path, fields):
        faults.note(method, path, fields)
        form = urlencode(fields)
        if method == "GET" or part == "API":
            return world.ask(caller, method, f"{path}?{form}", {})
        return world.ask(caller, method, path, form)

    for route, methods in getattr(routes, part).items():
        lab = {"id": Experiment.objects.get().id} if route.startswith("lab/") else {}
        path, page = world.path(route, **lab), ""
        for method in (method for method in methods if methods[method]):
            given = {"q": "tulip"} if route.endswith(("search", "search/")) else {}
            if method == "POST":
                given = (sound if part == "CONSOLE" else {}) | fields_in(page)
            read.clear()
            page = ask(method, path, given).said
            names = read - {"csrfmiddlewaretoken"}
            if method == "GET" and re.fullmatch(r"admin/\w+/\w+/", route):
                names |= {"q", "o", "p", "id", *re.findall(r'href="\?(\w+)=', page)}
            elif re.fullmatch(r"admin/\w+/\w+/", route):
                action = re.findall(r'<option value="(\w+)"', page)
                given, names = {"action": "".join(action[-1:]), "index": 0}, {"_selected_action"}
            for name in sorted(names):
                for odd in ODD + ODD_JSON * (name in JSON_FIELDS):
                    ask(method, path, given | {name: odd})
            for name in re.findall(r"<(\w+)>", route):
                for odd in ODD:
                    ask(method, world.path(route, **lab | {name: quote(odd)}), given)
    faults.check()


def test_api_bodies(world, faults):
    session = "api/v1/sessions/<id>"
    settings = {"title": "T", "policy": "tracing", "budget": 900, "model": "m"}
    settings |= {"tools": samples.OPENAI["tools"], "overrides": {"tool_max_depths": {"a": 1}}}
    purge = {"session": world.session.id, "note": "Why."}
    asked = [
        ("POST", "api/v1/sessions", settings | {"parent": world.session.id}),
        ("PATCH", session, settings),
        (
            "POST",
            f"{session}/messages",
            {"messages": [{"role": "user", "content": "a"}], "system": "b"},
        ),
        ("POST", f"{session}/state", {"state": "PINNED", "part_ids": [1], "note": "Why."}),
        ("POST", f"{session}/collect", {"budget": 900, "previewed": 1}),
        ("POST", f"{session}/undo", {"run": 1}),
        ("PUT", f"{session}/summary", {"text": "Mine."}),
        ("POST", f"{session}/summary/revert", {"version": 1}),
        ("POST", f"{session}/summarize", {"message_range": [1, 3]}),
        ("POST", "api/v1/purges", purge | {"kind": "string", "string": "a-leaked-key-0043"}),
        ("POST", "api/v1/purges/preview", purge | {"kind": "parts", "part_ids": [2]}),
        *(
            ("POST", f"{session}/tools", {"name": name, "arguments": arguments})
            for name, (_, arguments) in routes.TOOLS.items()
            if arguments
        ),
    ]

    def ask(drawn):
        faults.note(*drawn)
        world.ask("operator token", drawn[0], world.path(drawn[1]), drawn[2])

    search(st.one_of(st.tuples(st.just(m), st.just(r), damaged([b])) for m, r, b in asked), ask, 3)
    faults.check()


def test_headers_the_proxy_and_mcp(server, world, upstream, faults):
    call = {"name": "recall", "arguments": {"part_ids": [1], "offset": 0}}
    bodies = {
        "/proxy/openai/v1/chat/completions": samples.OPENAI,
        "/proxy/anthropic/v1/messages": samples.ANTHROPIC,
        f"/mcp?session={world.session.id}": {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": call,
        },
    }
    others = [
        ("POST", world.path("api/v1/sessions/<id>/messages"), world.body("messages")),
        ("POST", world.path("sessions/<id>/collect/"), {}),
        ("GET", "/search/?q=a", {}),
        ("GET", "/static/admin/css/base.css", {}),
    ]
    usual = world.credentials("admin") | world.credentials("agent")
    usual |= {"Cookie": world.credentials("admin")["Cookie"], "HX-Request": "true"}
    usual |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    def ask(method, path, body, headers=()):
        faults.note(method, path, headers or body)
        with contextlib.suppress(httpx2.RemoteProtocolError, httpx2.ReadError):  # it is logged
            http.request(method, path, content=json.dumps(body), headers=usual | dict(headers))

    with httpx2.Client(base_url=server, timeout=60) as http:
        for method, path, body in [*others, *(("POST", *each) for each in bodies.items())]:
            ours = path.startswith(("/proxy", "/mcp"))
            for name in (name for name in HEADERS if ours or not name.startswith("X-Ctxgc")):
                for odd in ODD_HEADERS:
                    ask(method, path, body, {name: odd})
            for odd in map(quote, ODD):
                for changed in (f"?{odd}={odd}&session={odd}", odd):
                    ask(method, path.partition("?")[0] + changed, body)
        posts = (st.tuples(st.just(path), damaged([body])) for path, body in bodies.items())
        search(st.one_of(posts), lambda drawn: ask("POST", *drawn), share=4)
    faults.check()
