import pytest
from django.urls import reverse
from django.utils import timezone

from ctxgc.accounts.users import create_login_link
from ctxgc.models import LoginLink
from tests.web.pages import HTMX, url, words


@pytest.fixture
def link(owner):
    return reverse("login-link", args=[create_login_link(owner)])


@pytest.fixture
def credentials(owner):
    owner.set_password("correct horse")
    owner.save()
    return {"username": owner.username, "password": "correct horse"}


@pytest.mark.parametrize(
    "rest", ["", "payload/", "payload.json", "log/", "messages/1/raw.json", "parts/1/text/"]
)
def test_a_session_needs_a_sign_in(client, small, rest):
    assert client.get(url(small, rest)).url == f"/login/?next={url(small, rest)}"


def test_with_no_password_set_the_page_tells_how_to_get_a_link(client, owner):
    response = client.get("/login/")
    assert "ctxgc login-link" in words(response)
    assert 'type="password"' not in response.text


def test_a_password_signs_in_and_leads_on(client, credentials):
    assert client.post("/login/?next=/log/", credentials).url == "/log/"
    assert client.get("/log/").status_code == 200


def test_sign_in_never_leads_to_another_site(client, credentials):
    assert client.post("/login/?next=//elsewhere.example/", credentials).url == "/"


def test_a_wrong_password_is_said_to_be_wrong(client, credentials):
    assert "don’t match" in words(client.post("/login/", credentials | {"password": "no"}))
    assert client.get("/").status_code == 302


def test_a_link_signs_in_once(client, link):
    assert client.get(link).url == "/"
    assert client.get("/").status_code == 200
    client.post("/logout/")
    again = client.get(link)
    assert again.status_code == 410
    assert "ctxgc login-link" in words(again)
    assert client.get("/").status_code == 302


def test_a_link_leads_to_no_other_site(client, link):
    assert client.get(f"{link}?next=//example.com/").url == "/"


def test_head_neither_uses_a_link_up_nor_signs_in(client, link):
    assert client.head(link).status_code == 200
    assert client.get("/").status_code == 302
    assert client.get(link).url == "/"


def test_an_expired_link_is_refused(client, link):
    LoginLink.objects.update(expires=timezone.now())
    assert client.get(link).status_code == 410


def test_signing_out_takes_a_post(console):
    assert console.get("/logout/").status_code == 405
    assert console.get("/").status_code == 200


def test_htmx_with_a_lapsed_sign_in_is_sent_to_sign_in_and_back_to_its_page(client, small):
    headers = HTMX | {"HX-Current-URL": f"http://testserver{url(small, 'payload/')}"}
    response = client.post(url(small, "collect/"), headers=headers)
    assert (response.status_code, response.text) == (200, "")
    assert response["HX-Redirect"] == f"/login/?next={url(small, 'payload/')}"
