"""Input that fuzzing found to give a 500."""

from urllib.parse import urlencode

import httpx2
import pytest

from ctxgc.models import Exchange, Policy, Preset
from tests.build import user
from tests.scripted import reply


@pytest.mark.parametrize(
    "rest", ["session/a%00b/change/", "user/?q=a%00b", "run/?kind__exact=%00", "user/%00/password/"]
)
def test_the_admin_refuses_nul_in_an_address(world, rest):
    response = world.ask("admin", "GET", f"/admin/ctxgc/{rest}")
    assert (response.status_code, "NUL" in response.said) == (400, True)


def test_the_admin_refuses_nul_in_a_selection(world):
    form = "action=archive&index=0&_selected_action=a%00b"
    assert world.ask("admin", "POST", "/admin/ctxgc/session/", form).status_code == 400


def test_the_admin_refuses_json_that_cannot_be_stored_or_shown(world):
    session = {"policy": Policy.objects.first().id}
    for path, name, others in [
        ("/admin/ctxgc/preset/add/", "parameters", {"name": "odd"}),
        (f"/admin/ctxgc/session/{world.session.id}/change/", "overrides", session),
    ]:
        for text in (r'{"\u0000": 1}', r'{"a": "\ud800"}', '{"a": NaN}', "[" * 5_000, "9" * 5_000):
            response = world.ask("admin", "POST", path, urlencode(others | {name: text}))
            assert ("Enter valid JSON" in response.said, response.wrote) == (True, []), (name, text)


def test_a_backslash_before_u0000_is_not_taken_for_nul(client, owner):
    client.force_login(owner)
    client.post("/admin/ctxgc/preset/add/", {"name": "a", "parameters": r'{"stop": "\\u0000"}'})
    assert Preset.objects.get().parameters == {"stop": r"\u0000"}


def test_a_crontab_ignores_a_made_up_former_time_zone(world):
    form = dict.fromkeys(("minute", "hour", "day_of_month", "month_of_year", "day_of_week"), "*")
    form |= {"timezone": "UTC", "initial-timezone": "x" * 300}
    form |= {f"periodictask_set-{name}_FORMS": 0 for name in ("TOTAL", "INITIAL")}
    path = "/admin/django_celery_beat/crontabschedule/add/"
    assert world.ask("admin", "POST", path, urlencode(form)).status_code == 302


@pytest.mark.parametrize("tool", ["a\x00b", "a\ud800b"], ids=["nul", "half"])
def test_a_tools_name_in_a_policy_is_plain_text(world, tool):
    body = {"overrides": {"tool_max_depths": {tool: 1}}}
    assert world.ask("agent", "POST", "/api/v1/sessions", body).status_code == 422


def test_a_cookie_with_nul_is_no_sign_in(world):
    response = world.ask("anonymous", "GET", "/", Cookie=r'ctxgc_session="\000aaaaaaaaaa"')
    assert response.status_code == 302


def test_a_content_type_can_choose_no_codec(server, world):
    def status(kind):
        headers = world.credentials("viewer") | {"Content-Type": kind}
        return httpx2.get(f"{server}/search/?q=%41", headers=headers).status_code

    assert status("text/plain; charset=hex") == 200
    assert status("text/plain; a*=b'c'%41") == 400


def test_a_reply_with_endless_usage_still_reaches_the_client(server, world, upstream):
    status, body = reply("Done.")
    upstream.default = status, body | {"usage": {"prompt_tokens": float("inf")}}
    response = httpx2.post(
        f"{server}/proxy/openai/v1/chat/completions",
        json={"model": "m", "messages": [user("Go.")]},
        headers=world.credentials("agent"),
    )
    assert (response.status_code, "Done." in response.text) == (200, True)
    assert "not recorded" in Exchange.objects.get().fault
