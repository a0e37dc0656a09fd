"""Requests that take the shorter way through Django are answered as any other is."""

import threading

import httpx2
import pytest

from ctxgc.api import history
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
    for path, headers in ((session, {}), ("/sessions/none", {}), (session, {"Authorization": ""})):
        short, usual = (
            http.get(f"{path}/{end}", headers=headers) for end in ("context", "history")
        )
        assert shape(short) == shape(usual)


def test_a_page_has_the_headers_that_django_gives_it(server, client, owner):
    client.force_login(owner)
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    with httpx2.Client(base_url=server, cookies=cookies) as browser:
        for path in ("/", "/admin/", "/sessions/none/", "/nowhere/"):
            short, usual = browser.get(path), client.get(path)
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
