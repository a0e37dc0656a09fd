import re
from html import unescape

import pytest

from ctxgc.accounts.access import get_session_for_token
from ctxgc.accounts.tokens import authenticate, create_token
from ctxgc.errors import NotFound, Unauthenticated
from ctxgc.models import Exchange, Token, User
from tests.web.pages import url, words


@pytest.fixture
def bot(owner):
    return create_token(owner, "bot", "agent")[0]


def secret_in(response):
    return re.search(r"ctxgc_[0-9a-f]{48}", response.text)[0]


def test_a_secret_is_shown_once_in_every_snippet_and_kept_nowhere(console):
    made = console.post("/connect/", {"name": "<b>", "role": "operator", "observe": "on"})
    secret = secret_in(made)
    token = authenticate(secret)
    assert (token.name, token.role, token.observe) == ("<b>", "operator", True)
    snippets = re.findall(r'id="snippet-.*?</pre>', made.text, re.DOTALL)
    assert {secret in each and "http://testserver" in each for each in snippets} == {True}
    assert "no-store" in made["Cache-Control"]
    assert "messages" not in made.cookies
    assert not re.search(rf'="[^"<>]*{secret}', made.text)
    assert secret not in console.get(f"/connect/?token={token.id}").text


@pytest.mark.parametrize(
    ("name", "role", "cause"),
    [
        ("bot", "agent", "already named"),
        (" ", "agent", "required"),
        ("a\0", "agent", "Null"),
        ("a", "root", "valid choice"),
    ],
)
def test_a_bad_token_is_refused_with_its_cause(console, bot, name, role, cause):
    response = console.post("/connect/", {"name": name, "role": role})
    assert (response.status_code, Token.objects.count()) == (400, 1)
    assert cause in words(response)


def test_reloading_after_a_rotation_does_not_rotate_again(console, owner):
    token, old = create_token(owner, "bot", "agent")
    form = {"token": token.id, "rotate": token.ending}
    new = secret_in(console.post("/connect/", form))
    assert console.post("/connect/", form).status_code == 409
    assert authenticate(new) == token
    with pytest.raises(Unauthenticated):
        authenticate(old)


def test_a_tokens_mode_is_switched_and_it_is_revoked(console, bot):
    form = {"token": bot.id}
    assert "Observes" in words(console.post("/connect/mode/", form | {"observe": ""}, follow=True))
    assert "Collects" in words(console.post("/connect/mode/", form, follow=True))
    assert f"…{bot.ending}" not in words(console.post("/connect/revoke/", form, follow=True))
    assert console.post("/connect/revoke/", form).status_code == 404


def test_a_session_is_given_and_taken_back(console, bot, small):
    assert "Was given it" in words(
        console.post(url(small, "give/"), {"token": bot.id}, follow=True)
    )
    assert get_session_for_token(bot, small.id) == small
    console.post(url(small, "take-back/"), {"token": bot.id})
    with pytest.raises(NotFound):
        get_session_for_token(bot, small.id)


def test_a_viewer_gets_snippets_but_no_tokens(viewer, bot, small):
    page = viewer.get("/connect/")
    assert "YOUR_CTXGC_TOKEN" in page.text
    assert "Create token" not in page.text
    assert f"…{bot.ending}" not in page.text
    assert "/give/" not in viewer.get(url(small, "settings/")).text
    form = {"token": bot.id, "name": "mine", "role": "operator"}
    of_session = [url(small, rest) for rest in ("give/", "take-back/", "compress/", "budget/lift/")]
    answers = [
        *(
            viewer.post(to, form)
            for to in ("/connect/", "/connect/mode/", "/connect/revoke/", *of_session)
        ),
        viewer.post("/connect/", form | {"rotate": bot.ending}),
        *(viewer.get(f"/connect/{rest}?token={bot.id}") for rest in ("", "arrival/")),
    ]
    assert {answer.status_code for answer in answers} == {403}


def test_the_page_says_which_upstream_is_off_and_shows_no_address(console, settings):
    settings.UPSTREAMS = {"openai": "http://127.0.0.1/private", "anthropic": ""}
    said = words(console.get("/connect/"))
    assert "CTXGC_ANTHROPIC_UPSTREAM=" in said
    assert "CTXGC_OPENAI_UPSTREAM" not in said
    assert "/private" not in said


def test_an_arrival_is_told_once_by_the_api_or_the_proxy(console, owner, small):
    token, secret = create_token(owner, "bot", "agent")

    def poll(shown):
        return console.get(unescape(re.search(r'hx-get="(/connect/[^"]*)', shown.text)[1]))

    waiting = console.get(f"/connect/?token={token.id}")
    assert poll(waiting).status_code == 204
    bearer = {"Authorization": f"Bearer {secret}"}
    made = console.post("/api/v1/sessions", {}, "application/json", headers=bearer)
    arrived = poll(waiting)
    assert f"/sessions/{made.json()['id']}/" in arrived.text
    assert poll(arrived).status_code == 204
    Exchange.objects.create(token=token, session=small, status=401)
    assert "Check the provider’s key. Open “Small”" in words(poll(arrived))


def test_after_a_rotation_the_old_secrets_requests_do_not_count(console, owner, small):
    token, secret = create_token(owner, "bot", "agent")
    Exchange.objects.create(token=authenticate(secret), session=small, status=200)
    assert "is connected" in words(console.get(f"/connect/?token={token.id}"))
    rotated = console.post("/connect/", {"token": token.id, "rotate": token.ending})
    assert "Waiting for the first request from bot with its new secret" in words(rotated)


def test_an_operator_cannot_take_an_admins_powers_by_rotating_a_token(client, owner, bot):
    token, secret = create_token(owner, "ops", "operator")
    client.force_login(User.objects.create_user("olga", role="operator"))
    assert client.post("/connect/", {"token": token.id, "rotate": token.ending}).status_code == 403
    assert authenticate(secret) == token
    assert client.post("/connect/", {"token": bot.id, "rotate": bot.ending}).status_code == 200
