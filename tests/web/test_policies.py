import pytest

from ctxgc.models import Endpoint, Policy
from ctxgc.sessions.policies import save_policy
from tests.web.pages import form_with, words


@pytest.fixture(params=["console", "admin"])
def page(request, db):
    mine = save_policy("mine", {"low_water": 0.5, "standing_notes": ["One, two.", "Three."]})
    return {"console": "/policies/mine/", "admin": f"/admin/ctxgc/policy/{mine.id}/change/"}[
        request.param
    ]


def stored(name="mine"):
    return Policy.objects.get(name=name).settings


def test_only_what_was_changed_is_saved(console, page):
    Endpoint.objects.create(name="own", url="https://llm.example/v1")
    response = console.get(page)
    assert "How full a collection leaves the payload" in words(response)
    form = form_with(response, "low_water")
    save_policy("mine", stored() | {"timeout": 9.0})
    changes = {"low_water": "", "endpoint": "own", "keep_always": "pay, ship\r\nmail", "name": "x"}
    assert console.post(page, form | changes).status_code == 302
    assert stored() == {
        "standing_notes": ["One, two.", "Three."],
        "timeout": 9.0,
        "endpoint": "own",
        "keep_always": ["pay", "ship", "mail"],
    }


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("endpoint", "nowhere", "No endpoint is named “nowhere”"),
        ("preset", "none", "No preset is named “none”"),
        ("low_water", "7", "less than or equal to 0.95"),
    ],
)
def test_a_bad_value_is_explained_and_nothing_is_saved(console, page, name, value, cause):
    before = stored()
    response = console.post(page, form_with(console.get(page), "low_water") | {name: value})
    assert (cause in words(response), stored()) == (True, before)


def test_a_copy_starts_from_its_source_and_never_replaces_a_policy(console):
    form = form_with(console.get("/policies/restart/copy/"), "low_water")
    taken = console.post("/policies/restart/copy/", form | {"name": "tracing"})
    assert ("already exists" in words(taken), stored("tracing")) == (True, {})
    console.post("/policies/restart/copy/", form | {"name": "mine", "low_water": "0.5"})
    assert stored() == stored("restart") | {"low_water": 0.5}


def test_a_policy_in_use_is_not_deleted(console, new_session):
    mine = save_policy("mine", {})
    new_session(policy="mine")
    console.post(f"/admin/ctxgc/policy/{mine.id}/delete/", {"post": "yes"})
    assert stored() == {}
