import pytest

from ctxgc.engine.policy import Policy
from ctxgc.summaries.summarizers import SAMPLE
from ctxgc.web.setting_fields import SETTING_GROUPS
from tests.build import user
from tests.scripted import error
from tests.web.pages import HTMX, form_with, url, words


def save(client, session, **changes):
    shown = form_with(client.get(url(session, "settings/")), "title")
    response = client.post(url(session, "settings/"), shown | changes)
    session.refresh_from_db()
    return response


def test_every_setting_of_a_policy_is_in_one_group():
    assert sorted(name for group in SETTING_GROUPS.values() for name in group) == sorted(
        Policy.model_fields
    )


def test_settings_are_saved_and_a_collection_follows(console, collected):
    changes = {"title": "New", "tags": "b, a", "model": "gpt-4o", "budget": "1200"}
    overrides = {"ledger": "false", "low_water": "0.5", "tool_max_depths": '{"ls": -1}'}
    assert save(console, collected, **changes, **overrides).status_code == 302
    assert (collected.title, collected.tags, collected.model) == ("New", ["a", "b"], "gpt-4o")
    assert collected.payload_tokens <= collected.budget == 1_200
    assert collected.overrides == {
        "keep_last_n_messages": 2,
        "ledger": False,
        "low_water": 0.5,
        "tool_max_depths": {"ls": -1},
    }


def test_a_blank_field_follows_the_policy_whose_value_is_beside_it(console, collected):
    save(console, collected, policy="restart", keep_last_n_messages="", budget="")
    assert (collected.overrides, collected.budget) == ({}, None)
    assert "0 is off Policy: 41" in words(console.get(url(collected, "settings/")))


def test_saving_an_untouched_form_changes_nothing(console, new_session):
    overrides = {"endpoint": "", "expire": False, "system_prompt": " Two\nlines ", "timeout": 1.5}
    session = new_session(user("Hi"), title="NUL \0\nhere", **overrides)
    assert save(console, session).status_code == 302
    assert (session.title, session.overrides) == ("NUL \0\nhere", overrides)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("low_water", "2", "less than or equal to 0.95"),
        ("low_water", "nan", "Should be"),
        ("trigger_tokens", "1.5", "Enter a whole number"),
        ("memory_chunk_tokens", "7", "at least 50"),
        ("custom_summary_prompt", "Be short.", "Needs {messages}"),
        ("tool_max_depths", "{", "Enter a JSON object"),
        ("tool_max_depths", '{"ls": -5}', "greater than or equal to -1"),
        ("endpoint", "nowhere", "No endpoint is named"),
        ("policy", "none", "Select a valid choice"),
        ("budget", "0", "greater than or equal to 1"),
        ("tags", "<b>", "up to 40 letters"),
        ("title", "\0", "Null characters"),
    ],
)
def test_a_bad_value_is_explained_at_its_field_and_nothing_is_saved(
    console, small, name, value, cause
):
    response = save(console, small, model="gpt-4o", **{name: value})
    assert response.status_code == 400
    assert cause in response.context["form"].errors[name][0]
    assert 'value="gpt-4o"' in response.text
    assert (small.model, small.overrides) == ("", {})


def test_the_summarizer_is_tested_with_nothing_of_the_session(console, small, provider):
    address = url(small, "settings/test/")
    assert "answered" in console.post(address, headers=HTMX).text
    assert f"<new_material>\n{SAMPLE}\n</new_material>" in provider.prompts[0]
    provider.script = [error(401, "bad key")]
    assert "bad key" in console.post(address, headers=HTMX).text


def test_without_an_endpoint_the_test_names_the_built_in_summarizer(console, small):
    assert "extractive" in console.post(url(small, "settings/test/"), headers=HTMX).text


def test_a_viewer_sees_the_settings_and_cannot_change_them(viewer, small):
    assert "Save settings" not in words(viewer.get(url(small, "settings/")))
    for address in ("settings/", "settings/test/"):
        assert viewer.post(url(small, address)).status_code == 403
