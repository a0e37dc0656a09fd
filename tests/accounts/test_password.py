from datetime import timedelta

import pytest
from django.contrib.auth.forms import SetPasswordForm
from django.db.models import F
from django.test import Client

from ctxgc.models import SignInFailure, User
from tests.web.pages import words

OLD, NEW = "correct horse", "battery staple"


@pytest.fixture
def vic(client, db):
    user = User.objects.create_user("vic", OLD)
    client.force_login(user)
    return user


def change(client, old=OLD, new=NEW, again=None):
    form = {"old_password": old, "new_password1": new, "new_password2": again or new}
    return client.post("/password/", form, follow=True)


def signs_in(name, password):
    return Client().post("/login/", {"username": name, "password": password}).status_code == 302


def test_a_viewer_changes_their_password_and_stays_signed_in_only_in_this_browser(client, vic):
    (other := Client()).force_login(vic)
    assert "Your password is saved" in words(change(client))
    assert (signs_in("vic", NEW), signs_in("vic", OLD)) == (True, False)
    assert (client.get("/").status_code, other.get("/").status_code) == (200, 302)


def test_the_first_admin_is_asked_for_a_current_password_only_once_there_is_one(console):
    assert "Current password" not in words(console.get("/password/"))
    change(console, old="")
    assert signs_in("admin", NEW)
    change(console, old="", new=OLD)
    assert not signs_in("admin", OLD)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"old": "wrong"}, "entered incorrectly"),
        ({"again": "another one"}, "didn’t match"),
        ({"new": "x7!"}, "too short"),
        ({"new": "password123"}, "too common"),
    ],
)
def test_a_refused_change_names_its_cause_and_echoes_no_password(client, vic, typed, cause):
    response = change(client, **typed)
    assert cause in words(response)
    assert OLD not in response.text
    assert NEW not in response.text
    assert signs_in("vic", OLD)


def test_after_five_wrong_passwords_even_the_right_one_waits_but_not_for_good(client, vic):
    assert [change(client, old="wrong").status_code for _ in range(6)] == [200] * 5 + [429]
    assert "try again in 15 minutes" in words(change(client))
    assert signs_in("vic", OLD)
    SignInFailure.objects.update(expires=F("expires") - timedelta(minutes=15))
    change(client)
    assert signs_in("vic", NEW)


def test_neither_a_weak_new_password_nor_a_strangers_guesses_count(client, vic):
    for _ in range(6):
        change(client, new="short")
        signs_in("vic", "guess")
    assert "Your password is saved" in words(change(client))


def test_a_change_does_not_let_back_in_someone_who_was_shut_out_meanwhile(client, vic, monkeypatch):
    monkeypatch.setattr(
        SetPasswordForm, "_post_clean", lambda _: User.objects.update(is_active=False)
    )
    change(client)
    vic.refresh_from_db()
    assert (vic.check_password(NEW), vic.is_active) == (True, False)
