"""A page is opened, someone else saves a change, and then the page is saved."""

import threading

import pytest
from django.contrib.admin import site
from django.db import connection, transaction
from django.urls import reverse
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

from ctxgc.engine.values import State
from ctxgc.models import Endpoint, Policy, Preset, Session, User
from ctxgc.sessions.edit import edit_part, set_max_depth
from ctxgc.sessions.setup import Setup, configure, update_tags
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import override, reset
from tests.build import OPERATOR, part, rounds, sent_text, user
from tests.web.pages import HTMX, form_with, url, words

CONFLICT = "Someone else changed this while the page was open"


class Page:
    def __init__(self, client, address, field):
        self.client, self.address, self.field = client, address, field
        self.fields = form_with(client.get(address), field)

    def save(self, **typed):
        """If the form comes back, the page then holds that one."""
        response = self.client.post(self.address, self.fields | typed)
        if response.status_code != 302:
            self.fields = form_with(response, self.field)
        return response


def in_admin(row):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


def stored(row, *columns):
    return type(row).objects.values_list(*columns).get(pk=row.pk)


@pytest.fixture
def admin(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def session(new_session):
    session = new_session(user("Fix it.\nToday."), *rounds(3), title="Job", keep_last_n_messages=2)
    update_tags(session.id, OPERATOR, add=["old"])
    return session


@pytest.fixture(params=["console", "admin"])
def settings_page(request, admin, session):
    address = url(session, "settings/") if request.param == "console" else in_admin(session)
    return Page(admin, address, "title")


def test_adding_a_tag_keeps_all_that_someone_else_has_set(settings_page, session):
    theirs = Setup("Theirs", "restart", {"low_water": 0.5}, 5_000, "gpt-4o")
    configure(session.id, theirs, OPERATOR)
    update_tags(session.id, OPERATOR, add=["keep"], remove=["old"])
    assert settings_page.save(tags="old, mine").status_code == 302
    assert stored(session, "title", "policy__name", "overrides", "budget", "model", "tags") == (
        *("Theirs", "restart", {"low_water": 0.5}, 5_000, "gpt-4o"),
        ["keep", "mine"],
    )


def test_a_conflict_saves_nothing_and_keeps_the_typing_for_a_second_save(settings_page, session):
    configure(session.id, Setup(title="Theirs", model="gpt-4o"), OPERATOR)
    assert f"{CONFLICT}. It is now “Theirs”" in words(settings_page.save(title="Mine", budget=9000))
    assert stored(session, "title", "budget") == ("Theirs", None)
    assert settings_page.save().status_code == 302
    assert stored(session, "title", "budget", "model") == ("Mine", 9_000, "gpt-4o")


def test_the_same_change_by_both_is_no_conflict(settings_page, session):
    configure(session.id, Setup(budget=5_000), OPERATOR)
    assert settings_page.save(budget="5000").status_code == 302


def test_a_form_that_came_back_with_an_error_still_notices_a_conflict(settings_page, session):
    configure(session.id, Setup(title="Theirs", budget=5_000), OPERATOR)
    assert "whole number" in words(settings_page.save(budget="many"))
    assert CONFLICT in words(settings_page.save(budget="7000"))
    settings_page.save()
    assert stored(session, "title", "budget") == ("Theirs", 7_000)


def test_an_untouched_form_is_no_write(settings_page, session):
    configure(session.id, Setup(title="Two\nlines \0", model="a\nb\0"), OPERATOR)
    before = Session.objects.values().get()
    assert settings_page.save().status_code == 302
    assert Session.objects.values().get() == before


def test_overrides_are_saved_one_by_one(admin, session):
    page = Page(admin, url(session, "settings/"), "title")
    configure(session.id, Setup(overrides={"ledger": False}), OPERATOR)
    page.save(low_water="0.5")
    assert stored(session, "overrides") == ({"ledger": False, "low_water": 0.5},)


def test_json_is_merged_key_by_key(admin):
    preset = Preset.objects.create(name="mine", parameters={"top_p": 0.5, "seed": 5})
    page = Page(admin, in_admin(preset), "parameters")
    Preset.objects.update(parameters={"top_p": 0.4, "seed": 5, "top_k": 9})
    assert "valid JSON" in words(page.save(parameters='{"top_p": 0.3'))
    assert "It is now top_p: 0.4." in words(page.save(parameters='{"top_p": 0.3}'))
    page.save()
    assert stored(preset, "parameters") == ({"top_p": 0.3, "top_k": 9},)


ROWS = {
    "policy": lambda: Policy.objects.create(name="mine"),
    "endpoint": lambda: Endpoint.objects.create(name="own", url="http://127.0.0.1:1"),
    "preset": lambda: Preset.objects.create(name="cold"),
    "user": lambda: User.objects.create_user("kim", role="operator"),
    "task": lambda: PeriodicTask.objects.get(task="ctxgc.sweep_sessions"),
    "interval": lambda: IntervalSchedule.objects.create(every=7, period="days"),
    "crontab": lambda: CrontabSchedule.objects.create(),
}


@pytest.mark.parametrize(
    ("row", "theirs", "field", "first", "second"),
    [
        ("policy", {"settings": {"low_water": 0.5}}, "description", "A", "B"),
        ("endpoint", {"daily_cap": 0.5}, "model", "a", "b"),
        ("preset", {"parameters": {"temperature": 0}}, "name", "a", "b"),
        ("user", {"is_active": False, "is_admin": True}, "username", "a", "b"),
        ("interval", {"period": "hours"}, "every", 8, 9),
        ("crontab", {"hour": "4"}, "minute", "5", "6"),
    ],
)
def test_an_admin_page_saves_its_own_change_and_shows_a_conflict(
    admin, row, theirs, field, first, second
):
    row = ROWS[row]()
    one, other = (Page(admin, in_admin(row), field) for _ in range(2))
    type(row).objects.filter(pk=row.pk).update(**theirs)
    assert one.save(**{field: first}).status_code == 302
    assert CONFLICT in words(other.save(**{field: second}))
    assert stored(row, field, *theirs) == (first, *theirs.values())
    other.save()
    assert stored(row, field, *theirs) == (second, *theirs.values())


def test_a_task_that_was_disabled_stays_so_when_its_interval_is_saved(admin):
    task, interval = ROWS["task"](), ROWS["interval"]()
    page = Page(admin, in_admin(task), "interval")
    PeriodicTask.objects.update(enabled=False)
    page.save(interval=interval.id)
    assert stored(task, "enabled", "interval") == (False, interval.id)


def test_every_field_of_every_admin_page_posts_the_value_that_it_showed(admin, session):
    override(session.id, "First.", OPERATOR)
    for make in ROWS.values():
        make()
    for model in site._registry:
        for row in model.objects.all()[:1]:
            page = admin.get(in_admin(row))
            for name, field in page.context["adminform"].form.fields.items():
                shown = f'name="{name}"' in page.text and not field.disabled
                assert (f'name="initial-{name}"' in page.text) == shown, (model, name)


def test_a_parts_page_changes_only_what_was_changed_on_it(admin, session):
    page = Page(admin, in_admin(part(session, 1)), "text")
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[1])
    edit_part(session.id, 1, "Newer", OPERATOR)
    page.save(max_depth=5)
    assert stored(part(session, 1), "text", "state", "max_depth") == ("Newer", "PINNED", 5)
    assert "It is now “Newer”" in words(page.save(text="Mine"))
    page.save()
    assert stored(part(session, 1), "text", "state") == ("Mine", "PINNED")


@pytest.mark.parametrize("since", ["a newer version", "a reset"])
def test_a_summary_saved_in_the_admin_too_late_keeps_its_text(admin, session, since):
    override(session.id, "First.", OPERATOR)
    page = Page(admin, in_admin(session.summaries.get()), "text")
    reset(session.id, OPERATOR) if since == "a reset" else override(session.id, "New.", OPERATOR)
    before = sent_text(session)
    assert page.save().status_code == 302
    assert CONFLICT in words(page.save(text="My long text."))
    assert (page.fields["text"], sent_text(session)) == ("My long text.", before)
    page.save()
    assert "My long text." in sent_text(session)


def test_an_untouched_summary_makes_no_version(admin, session):
    override(session.id, "First,\nand second.", OPERATOR)
    assert Page(admin, url(session, "summary/edit/"), "text").save().status_code == 302
    assert session.summaries.count() == 1


def test_a_max_depth_that_someone_else_has_set_is_not_replaced_unseen(admin, session):
    opened = form_with(admin.get(reverse("story", args=[session.id, 1])), "max_depth")
    set_max_depth(session.id, 1, 7, OPERATOR)
    address = reverse("depth", args=[session.id, 1])
    response = admin.post(address, opened | {"max_depth": 3}, headers=HTMX)
    assert "set the max depth to 7 while the page was open, so 3 was not saved" in response.text
    assert part(session, 1).max_depth == 7


def test_a_budget_that_someone_else_has_set_is_not_replaced_unseen(admin, session):
    set_state(session.id, State.PINNED, OPERATOR, message_ids=range(1, 8))
    configure(session.id, Setup(budget=300), OPERATOR)
    opened = form_with(admin.get(url(session)), "budget")
    configure(session.id, Setup(budget=9_000), OPERATOR)
    assert admin.post(url(session, "budget/"), opened).status_code == 409
    assert stored(session, "budget") == (9_000,)


def test_a_save_waits_for_a_change_that_is_under_way(transactional_db, settings_page, session):
    answers = []

    def save():
        answers.append(settings_page.save(title="Mine"))
        connection.close()

    saving = threading.Thread(target=save)
    with transaction.atomic():
        configure(session.id, Setup(title="Theirs"), OPERATOR)
        saving.start()
        saving.join(0.3)
    saving.join()
    assert CONFLICT in words(answers[0])
