"""Requests that take the shorter way through Django are answered as any other is."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import httpx2
import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

from ctxgc.api import history
from ctxgc.models import Session
from ctxgc.server.pooled_handler import PAGE_THREADS
from tests.build import user


@pytest.fixture
def http(server, new_token):
    headers = {"Authorization": f"Bearer {new_token()}"}
    with httpx2.Client(base_url=f"{server}/api/v1", headers=headers, timeout=30) as client:
        yield client


def test_turns_have_the_headers_and_the_refusals_of_other_routes(http):
    def shape(response):
        headers = {k: v for k, v in response.headers.items() if k not in ("date", "content-length")}
        return response.status_code, headers

    session = f"/sessions/{http.post('/sessions').json()['id']}"
    assert http.post(f"{session}/messages", json={"messages": [user("Hi.")]}).json() == {"ids": [1]}
    assert http.get(f"{session}/context").json()["messages"] == [user("Hi.")]
    for address, headers in (
        (session, {}),
        ("/sessions/none", {}),
        (session, {"Authorization": ""}),
    ):
        short, usual = (
            http.get(f"{address}/{end}", headers=headers) for end in ("context", "history")
        )
        assert shape(short) == shape(usual)


def test_a_page_has_the_headers_that_django_gives_it(server, client, owner):
    client.force_login(owner)
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    with httpx2.Client(base_url=server, cookies=cookies) as browser:
        for address in ("/", "/admin/", "/sessions/none/", "/nowhere/"):
            short, usual = browser.get(address), client.get(address)
            assert short.status_code == usual.status_code
            for name in ("Content-Security-Policy", "X-Frame-Options", "Referrer-Policy", "Vary"):
                assert short.headers.get(name) == usual.headers.get(name)
    assert httpx2.get(f"{server}/log/").headers["Location"] == "/login/?next=/log/"


def test_a_payload_does_not_wait_for_an_append(http, monkeypatch):
    session = f"/sessions/{http.post('/sessions').json()['id']}"
    began, released = threading.Event(), threading.Event()

    def held_up(*_):
        began.set()
        released.wait(30)
        return []

    monkeypatch.setattr(history, "append", held_up)
    body = {"messages": [user("Hi.")]}
    writer = threading.Thread(target=lambda: http.post(f"{session}/messages", json=body))
    writer.start()
    assert began.wait(30)
    assert http.get(f"{session}/context", timeout=10).status_code == 200
    released.set()
    writer.join()


@pytest.fixture
def serve_view(server, settings):
    def serve(view):
        settings.ROOT_URLCONF = ModuleType("urls")
        settings.ROOT_URLCONF.urlpatterns = [path("page/", login_not_required(view))]
        return f"{server}/page/"

    return serve


def test_pages_that_wait_hold_up_no_other_page(serve_view):
    count = PAGE_THREADS + 2
    all_began = threading.Barrier(count, timeout=20)
    url = serve_view(lambda request: HttpResponse(all_began.wait()))
    with ThreadPoolExecutor(count) as pool:
        answers = pool.map(lambda _: httpx2.get(url, timeout=30).text, range(count))
    assert sorted(map(int, answers)) == list(range(count))


def test_a_page_may_stream_and_query_as_it_goes(serve_view):
    async def chunks():
        yield "Sessions: "
        yield str(await sync_to_async(Session.objects.count)())

    url = serve_view(lambda request: StreamingHttpResponse(chunks()))
    assert httpx2.get(url).text == "Sessions: 0"
