from django_celery_beat.models import PeriodicTask

from ctxgc.actions.background.schedules import install_schedules
from ctxgc.models import Endpoint, Policy
from tests.scripted import error


def test_an_endpoint_can_be_tested(admin, provider):
    endpoint = Endpoint.objects.create(name="own", url=provider.url)
    form = {"action": "test", "_selected_action": endpoint.id}
    assert (
        "own: gpt-4o-mini answered" in admin.post("/admin/ctxgc/endpoint/", form, follow=True).text
    )
    provider.default = error(401, "Bad key")
    assert "answered 401: Bad key" in admin.post("/admin/ctxgc/endpoint/", form, follow=True).text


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
    form = {"name": "mine", "settings": '{"custom_summary_prompt": "Sum up."}'}
    assert "needs {messages}" in admin.post("/admin/ctxgc/policy/add/", form).text
    admin.post("/admin/ctxgc/policy/add/", form | {"settings": '{"low_water": 0.5}'})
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
