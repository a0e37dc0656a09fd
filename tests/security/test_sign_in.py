from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.contrib.sessions.models import Session
from django.db.models import F
from django.test import Client

from ctxgc.accounts.users import create_login_link
from ctxgc.models import SignInFailure
from tests.security.world import CSRF
from tests.web.pages import words

RIGHT = "correct horse"


@pytest.fixture(autouse=True)
def _password(owner):
    owner.set_password(RIGHT)
    owner.save()


def attempt(password="wrong", name="admin", at="192.0.2.1", browser=None, **headers):
    form = {"username": name, "password": password}
    return (browser or Client()).post("/login/", form, REMOTE_ADDR=at, headers=headers)


def statuses(responses):
    return [response.status_code for response in responses]


def test_after_five_failures_even_the_right_password_waits_but_not_for_good():
    assert statuses(attempt() for _ in range(6)) == [200] * 5 + [429]
    response = attempt(RIGHT)
    assert 890 < int(response["Retry-After"]) <= 900
    assert "try again in 15 minutes" in words(response)
    assert SignInFailure.objects.count() == 15, "a refused attempt is not counted"
    assert not Session.objects.exists()
    SignInFailure.objects.update(expires=F("expires") - timedelta(minutes=15))
    assert attempt(RIGHT).status_code == 302
    assert not SignInFailure.objects.exists()


def test_a_sign_in_that_works_is_not_counted():
    assert statuses(attempt(RIGHT) for _ in range(6)) == [302] * 6


def test_neither_a_spelling_nor_a_header_starts_the_count_again():
    names = ["admin", " admin", "admin ", "ａdmin", "aｄmin", "admiｎ"]
    answers = (attempt(name=n, X_Forwarded_For=f"192.0.2.{i}") for i, n in enumerate(names))
    assert statuses(answers) == [200] * 5 + [429]


def test_failures_at_one_address_do_not_keep_out_another():
    statuses(attempt() for _ in range(6))
    assert attempt(RIGHT, at="192.0.2.2").status_code == 302


def test_one_network_can_try_only_so_many_names():
    answers = (attempt(name=f"user{n}", at=f"2001:db8::{n}") for n in range(21))
    assert statuses(answers) == [200] * 20 + [429]


def test_guesses_from_everywhere_stop_and_lock_out_neither_a_known_browser_nor_a_link(owner):
    known = Client()
    attempt(RIGHT, browser=known)
    known.post("/logout/")
    assert statuses(attempt(at=f"192.0.2.{n}") for n in range(51)) == [200] * 50 + [429]
    assert attempt(RIGHT, browser=known).status_code == 302
    assert Client().get(f"/login/{create_login_link(owner)}/").status_code == 302


def test_a_known_browser_is_throttled_too_and_is_known_for_one_name_only(django_user_model):
    django_user_model.objects.create_user("vic", RIGHT)
    attempt(RIGHT, "vic", browser=(known := Client()))
    known.post("/logout/")
    statuses(attempt() for _ in range(5))
    assert attempt(browser=known).status_code == 429
    assert statuses(attempt(name="vic", browser=known) for _ in range(6)) == [200] * 5 + [429]


def test_bad_links_are_throttled_and_a_good_one_still_works(client, owner):
    assert statuses(client.get(f"/login/guess{n}/") for n in range(21)) == [410] * 20 + [429]
    assert client.get(f"/login/{create_login_link(owner)}/").status_code == 302


def test_the_admin_takes_no_password_of_its_own(client):
    client.post("/admin/login/", {"username": "admin", "password": RIGHT})
    assert client.get("/").status_code == 302


def test_guesses_at_once_share_one_count_with_another_process(installation, settings):
    url = f"{installation.serve(CTXGC_SECRET_KEY=settings.SECRET_KEY).url}/login/"

    def guess(number):
        headers = {"Cookie": f"ctxgc_csrf={CSRF}", "X-CSRFToken": CSRF}
        headers["X-Forwarded-For"] = f"192.0.2.{number}"
        return http.post(url, data={"username": "nobody", "password": "x"}, headers=headers)

    statuses(attempt(name="nobody", at="127.0.0.1") for _ in range(3))
    with httpx2.Client(timeout=60) as http, ThreadPoolExecutor(8) as pool:
        answers = statuses(pool.map(guess, range(8))) + statuses(map(guess, range(2)))
    assert sorted(answers) == [200] * 2 + [429] * 8
