import pytest
from django_celery_beat.models import PeriodicTask

from ctxgc.jobs.schedules import install_schedules
from ctxgc.models import Endpoint, Policy, Preset
from ctxgc.sessions.policies import save_policy
from tests.scripted import SECTIONS, error, reply
from tests.web.pages import form_with


def test_an_endpoint_can_be_tested(admin, provider):
    endpoint = Endpoint.objects.create(name="own", url=provider.url)
    form = {"action": "test", "_selected_action": endpoint.id}
    assert (
        "own: gpt-4o-mini answered" in admin.post("/admin/ctxgc/endpoint/", form, follow=True).text
    )
    provider.default = error(401, "Bad key")
    assert "answered 401: Bad key" in admin.post("/admin/ctxgc/endpoint/", form, follow=True).text


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply("I can't help with that."), "the model refused"),
        (reply("Das geht leider nicht."), "lacks the sections"),
        (reply("Error: quota used up"), "an error message"),
        (reply(SECTIONS.format("Lunch."), "abort"), "did not finish"),
    ],
)
def test_an_endpoint_fails_its_test_where_a_summary_would_fail(admin, provider, answer, cause):
    provider.default = answer
    endpoint = Endpoint.objects.create(name="own", url=provider.url)
    form = {"action": "test", "_selected_action": endpoint.id}
    (message,) = admin.post("/admin/ctxgc/endpoint/", form, follow=True).context["messages"]
    assert (message.level_tag, cause in message.message) == ("error", True)


@pytest.mark.parametrize("variable", ["CTXGC_SECRET_KEY", "CTXGC_TOKEN"])
def test_ctxgcs_own_secrets_are_not_accepted_as_a_keys_variable(admin, variable):
    form = {"name": "own", "url": "https://llm.example/v1", "key_variable": variable}
    assert "own secrets" in admin.post("/admin/ctxgc/endpoint/add/", form).text
    assert not Endpoint.objects.exists()


def test_the_proxys_provider_key_is_accepted_only_for_its_own_server(admin, settings):
    settings.UPSTREAMS = {"openai": "https://llm.example/v1", "anthropic": ""}
    form = {"name": "own", "key_variable": "CTXGC_OPENAI_API_KEY"}
    other = admin.post("/admin/ctxgc/endpoint/add/", form | {"url": "https://other.example/v1"})
    assert "key for another server" in other.text
    admin.post("/admin/ctxgc/endpoint/add/", form | {"url": "https://llm.example/v2"})
    assert Endpoint.objects.get().url == "https://llm.example/v2"


def test_a_key_is_not_accepted_in_place_of_its_variable(admin):
    form = {"name": "own", "url": "https://llm.example/v1", "key_variable": "sk-abc123"}
    assert "not the key itself" in admin.post("/admin/ctxgc/endpoint/add/", form).text
    assert not Endpoint.objects.exists()


def test_a_name_that_already_means_a_summarizer_is_refused(admin):
    for name, cause in (("extractive", "built-in summarizer"), ("default", "CTXGC_SUMMARIZER_URL")):
        form = {"name": name, "url": "https://llm.example/v1"}
        assert cause in admin.post("/admin/ctxgc/endpoint/add/", form).text
    assert not Endpoint.objects.exists()


def test_a_prompt_is_checked_when_its_policy_is_saved(admin):
    form = {"name": "mine", "custom_summary_prompt": "Sum up."}
    assert "Needs {messages}" in admin.post("/admin/ctxgc/policy/add/", form).text
    admin.post("/admin/ctxgc/policy/add/", {"name": "mine", "low_water": "0.5"})
    assert Policy.objects.get(name="mine").settings == {"low_water": 0.5}


def test_a_schedule_is_in_the_admin_and_an_edit_to_it_survives_an_upgrade(admin):
    sweep = PeriodicTask.objects.get(task="ctxgc.sweep_sessions")
    assert (
        admin.get(f"/admin/django_celery_beat/periodictask/{sweep.id}/change/").status_code == 200
    )
    PeriodicTask.objects.update(enabled=False)
    install_schedules()
    assert not PeriodicTask.objects.filter(enabled=True).exists()


def test_a_built_in_policy_cannot_be_deleted_and_ones_own_can(admin):
    default, own = Policy.objects.get(name="tracing"), Policy.objects.create(name="mine")
    for policy in (default, own):
        admin.post(f"/admin/ctxgc/policy/{policy.id}/delete/", {"post": "yes"})
    form = {"action": "delete_selected", "_selected_action": default.id, "post": "yes"}
    admin.post("/admin/ctxgc/policy/", form)
    assert list(Policy.objects.filter(id__in=[default.id, own.id])) == [default]


@pytest.mark.parametrize("kind", ["endpoint", "preset"])
@pytest.mark.parametrize("user", ["policy", "session"])
def test_one_in_use_keeps_its_name_and_stays(admin, new_session, kind, user):
    model = {"endpoint": Endpoint, "preset": Preset}[kind]
    own = {"url": "https://llm.example/v1"} if kind == "endpoint" else {"parameters": {"seed": 1}}
    row = model.objects.create(name="own", **own)
    holder = new_session(**{kind: "own"}) if user == "session" else save_policy("p", {kind: "own"})
    page = f"/admin/ctxgc/{kind}/{row.id}/"

    def try_everything():
        form = form_with(admin.get(page + "change/"), next(iter(own)))
        assert admin.post(page + "change/", form | {"name": "other"}).status_code == 302
        name = model.objects.get().name
        selected = {"action": "delete_selected", "_selected_action": row.id, "post": "yes"}
        admin.post(f"/admin/ctxgc/{kind}/", selected)
        return name, admin.post(page + "delete/", {"post": "yes"}).text, model.objects.count()

    name, refusal, count = try_everything()
    assert (name, count) == ("own", 1)
    assert (f"Session {holder.id}" if user == "session" else "Policy p") in refusal
    holder.delete()
    assert try_everything()[::2] == ("other", 0)
