import os
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from django.contrib.sessions.models import Session as SignIn
from django.test import Client

from ctxgc.accounts import views
from ctxgc.accounts.users import get_or_create_oidc_user
from ctxgc.models import User
from ctxgc.ops.doctor.endpoints import check_sign_in_provider
from tests.oidc_provider import CLIENT_SECRET, DISCOVERY, new_key
from tests.web.pages import form_with, url, words

pytestmark = pytest.mark.django_db


def begin(client, provider, next="/"):
    """The address that the provider sends the browser back to."""
    return provider.authorize(client.get("/login/oidc/", {"next": next}).url)


def sign_in(client, provider, next="/"):
    return client.get(begin(client, provider, next))


def signed_in(client):
    return User.objects.filter(id=client.session.get("_auth_user_id")).first()


def test_it_is_off_unless_set(client):
    assert "single sign-on" not in words(client.get("/login/"))
    assert client.get("/login/oidc/").status_code == 404
    assert client.get("/login/oidc/callback/").status_code == 404
    assert list(check_sign_in_provider()) == []


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_new_person_becomes_a_user_and_is_led_on(client, oidc_provider, method):
    oidc_provider.configuration["token_endpoint_auth_methods_supported"] = [method]
    assert 'href="/login/oidc/?next=/log/"' in client.get("/login/?next=/log/").text
    back = begin(client, oidc_provider, "/log/")
    assert not SignIn.objects.exists()
    assert client.get(back).url == "/log/"
    assert signed_in(client).username == "robin"


def test_a_new_person_sees_no_session_until_an_admin_lets_them_in(console, oidc_provider, small):
    sign_in(new := Client(), oidc_provider)
    for path in ("/", url(small)):
        assert "Ask an admin to add robin to a project" in words(new.get(path))
    for path in ("/", "/search/?q=Fix", "/log/", "/lab/", "/connect/", url(small, "payload.json")):
        assert small.title not in new.get(path).text
        assert "Fix it" not in words(new.get(path))
    page = f"/admin/ctxgc/user/{signed_in(new).id}/change/"
    shown = console.get(page)
    assert f"Subject 248289 at {oidc_provider.url}" in words(shown)
    console.post(page, form_with(shown, "username") | {"role": "viewer"})
    sign_in(later := Client(), oidc_provider)
    assert "Fix it" in words(later.get(url(small)))


def test_a_person_is_known_by_issuer_and_subject_whatever_they_are_called(client, oidc_provider):
    sign_in(client, oidc_provider)
    oidc_provider.claims["preferred_username"] = "renamed"
    sign_in(again := Client(), oidc_provider)
    assert signed_in(again) == signed_in(client)
    elsewhere = oidc_provider.claims | {"iss": "https://id.example.com"}
    assert get_or_create_oidc_user(elsewhere) != signed_in(client)


@pytest.mark.parametrize(
    ("claims", "start"),
    [
        ({"preferred_username": "admin"}, "admin-"),
        ({"preferred_username": "ＢＯＳＳ@example.com"}, "BOSS@example.com-"),
        ({"email": "boss@example.com", "email_verified": True}, "boss@example.com-"),
        ({"email": "boss@example.com", "email_verified": "false"}, "robin"),
        ({"preferred_username": "<b>\x00é" + "x" * 300}, "bexxx"),
        ({"preferred_username": None}, "user"),
    ],
)
def test_no_name_or_address_takes_over_a_user(client, oidc_provider, claims, start):
    User.objects.create_superuser("boss@example.com")
    oidc_provider.claims |= claims
    sign_in(client, oidc_provider)
    user = signed_in(client)
    assert (user.is_admin, user.roles, user.has_usable_password()) == (False, {}, False)
    assert user.username.startswith(start)
    user.clean_fields()


def test_an_inactive_user_stays_out(client, oidc_provider):
    sign_in(client, oidc_provider)
    User.objects.update(is_active=False)
    assert client.get("/").status_code == 302
    assert "made the user robin inactive" in words(sign_in(again := Client(), oidc_provider))
    assert (signed_in(again), User.objects.count()) == (None, 1)


@pytest.mark.parametrize("next", ["//a.example/", "https://a.example/", "/\\a.example", "/é" * 900])
def test_next_stays_on_this_site_and_fits_the_cookie(client, oidc_provider, next):
    assert sign_in(client, oidc_provider, next).url == "/"


def test_an_answer_counts_once_in_time_and_in_the_browser_that_asked(
    client, oidc_provider, monkeypatch
):
    back = begin(client, oidc_provider)
    begin(other := Client(), oidc_provider)
    assert [each.get(back).status_code for each in (other, Client())] == [400, 400]
    with monkeypatch.context() as patch:
        patch.setattr(views, "OIDC_COOKIE_SECONDS", -1)
        assert "has expired" in words(client.get(back))
    assert [client.get(back).status_code for _ in range(2)] == [302, 400]


@pytest.mark.parametrize(
    ("claims", "signing", "cause"),
    [
        ({"iss": "https://id.example.com"}, {}, "'iss'"),
        ({"aud": "another"}, {}, "'aud'"),
        ({"nonce": "another"}, {}, "'nonce'"),
        ({"exp": 1}, {}, "expired"),
        ({"sub": ""}, {}, "sub"),
        ({"sub": "a\x00"}, {}, "sub"),
        ({}, {"key": new_key()}, "bad_signature"),
        ({}, {"key": None, "algorithm": "none"}, "is not valid"),
        ({}, {"key": "k" * 32, "algorithm": "HS256"}, "is not valid"),
    ],
)
def test_a_bad_id_token_signs_nobody_in(client, oidc_provider, claims, signing, cause):
    oidc_provider.claims |= claims
    oidc_provider.signing |= signing
    assert cause in words(sign_in(client, oidc_provider))
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("path", "answer", "cause"),
    [
        (DISCOVERY, (404, ""), "answered 404 when asked for its configuration"),
        (DISCOVERY, (200, "<html>"), "could not be read"),
        (DISCOVERY, (200, []), "could not be read"),
        (DISCOVERY, (200, {"issuer": "https://id.example.com"}), "names another issuer"),
        ("/token", (503, ""), "answered 503 when asked for a token"),
        ("/token", (400, {"error": "invalid_grant"}), "refused: invalid_grant"),
        ("/token", (200, {"access_token": "opaque"}), "no ID token"),
        ("/token", (200, {"access_token": "opaque", "id_token": 7}), "The provider"),
        ("/keys", (200, {}), "asked for its signing keys"),
    ],
)
def test_a_broken_provider_gives_a_page_with_the_cause(client, oidc_provider, path, answer, cause):
    back = begin(client, oidc_provider)
    oidc_provider.answers[path] = answer
    response = client.get(back)
    assert (response.status_code, signed_in(client)) == (502, None)
    assert cause in words(response)


def test_the_page_and_the_doctor_say_that_the_provider_is_down(client, oidc_provider):
    assert [finding.level for finding in check_sign_in_provider()] == ["ok"]
    del oidc_provider.configuration["jwks_uri"]
    assert "no jwks_uri" in next(check_sign_in_provider()).text
    oidc_provider.stop()
    assert "can't be reached" in words(client.get("/login/oidc/"))
    [finding] = check_sign_in_provider()
    assert (finding.level, "can't be reached" in finding.text) == ("fault", True)


def test_a_refusal_is_shown_as_text_and_only_if_it_answers_this_browser(client, oidc_provider):
    refusal = urlencode({"error": "access_denied", "error_description": "<b>Staff only</b>"})
    back = begin(client, oidc_provider)
    assert "Staff only" not in client.get(f"/login/oidc/callback/?{refusal}").text
    response = client.get(f"{back}&{refusal}")
    assert (response.status_code, signed_in(client)) == (403, None)
    assert "access_denied (<b>Staff only</b>)" in words(response)


def test_a_secret_or_code_that_is_echoed_is_in_no_page_or_log(
    client, oidc_provider, settings, caplog
):
    settings.OIDC_CLIENT_ID, back = "another", begin(client, oidc_provider)
    [code] = oidc_provider.codes
    for said in (client.get(back).text, caplog.text):
        assert "invalid_client" in said
        assert (code in said, CLIENT_SECRET in said) == (False, False)


def test_those_who_come_through_the_provider_can_set_no_password(client, oidc_provider):
    sign_in(client, oidc_provider)
    assert "/password/" not in client.get("/").text
    form = dict.fromkeys(["new_password1", "new_password2"], "battery staple")
    assert "change your password there" in words(client.post("/password/", form))
    assert not signed_in(client).has_usable_password()


def start_up(code, **variables):
    own = {f"CTXGC_OIDC_{name}": value for name, value in variables.items()}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | own, capture_output=True, text=True)


@pytest.mark.process
@pytest.mark.parametrize(
    ("issuer", "secret", "cause"),
    [
        ("https://id.example.com/realms/staff", "s", ""),
        ("http://localhost:8080", "s", ""),
        ("", "", "also needs CTXGC_OIDC_ISSUER and CTXGC_OIDC_CLIENT_SECRET"),
        ("http://localhost.example.com", "s", "loopback only"),
        (f"https://id.example.com{DISCOVERY}", "s", "without /.well-known"),
    ],
)
def test_a_half_set_or_unsafe_configuration_stops_start_up(issuer, secret, cause):
    code = "import ctxgc.server.settings"
    result = start_up(code, ISSUER=issuer, CLIENT_ID="console", CLIENT_SECRET=secret)
    assert (bool(result.returncode), cause in result.stderr) == (bool(cause), True)


@pytest.mark.process
def test_start_up_does_not_load_the_library():
    code = "import sys, ctxgc.server.asgi, ctxgc.server.urls; print('authlib' in sys.modules)"
    assert start_up(code).stdout == "False\n"
