from datetime import timedelta

from django.utils import timezone

from ctxgc.engine.values import State
from ctxgc.models import Policy, Session
from ctxgc.sessions.state import set_state
from ctxgc.web.params import ROWS_PER_PAGE
from tests.build import OPERATOR, add, rounds, user
from tests.web.pages import queries, url, words


def test_an_empty_list_says_how_to_import(console):
    assert "ctxgc import" in words(console.get("/"))


def test_a_row_has_the_payload_against_its_budget(console, collected):
    said = words(console.get("/"))
    assert f"{collected.payload_tokens:,} / 3,000" in said
    assert f"tracing 82 {collected.reclaimed_tokens:,}" in said


def test_a_session_that_cannot_fit_says_so(console, new_session):
    new_session({"role": "system", "content": "word " * 500}, user("Hi"), budget=100)
    assert "Cannot fit" in words(console.get("/"))


def test_the_list_is_paged_and_its_queries_do_not_grow(console, collected, new_session):
    few = queries(console, "/")
    for _ in range(ROWS_PER_PAGE):
        new_session()
    assert queries(console, "/") == few
    assert collected.id not in console.get("/").text
    assert collected.id in console.get("/?page=2").text


def titles(client, query=""):
    return [line.session.title for line in client.get(f"/?{query}").context["lines"]]


def bulk(client, action, *sessions, **fields):
    form = {"action": action, "session": [s.id for s in sessions], **fields}
    return client.post("/bulk/", form, follow=True)


def test_sessions_are_sorted_and_filtered(console, collected, small):
    assert titles(console) == titles(console, "sort=use") == ["Small", "Long"]
    assert titles(console, "sort=-use") == titles(console, "sort=run") == ["Long", "Small"]
    assert titles(console, "q=lon") == titles(console, f"q={collected.id}") == ["Long"]
    assert titles(console, "q=%25") == titles(console, "health=attention") == []
    assert console.get("/?sort=password").status_code == 400


def test_a_tag_matches_whole_and_in_any_script(console, collected, small):
    bulk(console, "tag", small, tags="prod, 静默")
    bulk(console, "tag", collected, tags="prod-eu")
    assert titles(console, "tag=prod") == titles(console, "tag=静默") == ["Small"]
    said = words(bulk(console, "untag", small, collected, tags="prod"))
    assert "Took the tag off 1 session. Nothing to do in 1 session." in said


def test_a_bad_tag_is_a_notice_on_the_overview(console, small):
    said = words(bulk(console, "tag", small, tags="<b>"))
    assert "use up to 40 letters" in said
    assert "Small" in said
    assert Session.objects.get().tags == []


def test_the_filter_ignores_case_in_any_script_and_counts_its_matches(console, new_session):
    for title in ("Été à Paris (1)", "ЛЕТО в Париже", "Ete"):
        new_session(title=title)
    assert titles(console, "q=été") == titles(console, "q=À (1)") == ["Été à Paris (1)"]
    assert titles(console, "q=лето") == ["ЛЕТО в Париже"]
    assert titles(console, "q=é.é") == []
    assert "1 matching session " in words(console.get("/?q=été"))
    assert "Été à Paris" in words(console.get("/admin/ctxgc/session/?q=été"))


def test_an_archived_session_is_out_of_sight_until_its_next_message(console, small):
    bulk(console, "archive", small)
    assert (titles(console), titles(console, "archived=1")) == ([], ["Small"])
    assert "Archived. It is out of the list" in words(console.get(url(small)))
    add(small, user("Still here."))
    assert titles(console) == ["Small"]
    assert "Archived." not in words(console.get(url(small)))


def test_bulk_actions_are_logged_and_a_refusal_stops_no_other(console, new_session):
    session = new_session(user("Fix it."), *rounds(13), budget=4_000, keep_last_n_messages=2)
    said = words(bulk(console, "collect", Session(id="gone"), session))
    assert "Collected 1 session. Refused in 1 session; gone: no session" in said
    assert session.runs.get().actor == "admin"
    bulk(console, "summarize", session)
    assert session.jobs.get().trigger == "manual"
    bulk(console, "policy", session, policy=(other := Policy.objects.last()).name)
    assert Session.objects.get().policy == other


def test_a_viewer_gets_no_bulk_actions(viewer, small):
    assert "Add tag" not in words(viewer.get("/"))
    assert bulk(viewer, "archive", small).status_code == 403


def test_the_chart_adds_up_to_what_its_period_reclaimed(console, collected, small):
    pruned = set_state(small.id, State.PRUNED, OPERATOR, part_ids=[3])
    collected.runs.update(time=timezone.now() - timedelta(days=3))
    week = console.get("/").context["chart"]
    assert [c.slice.reclaimed for c in week.columns] == [
        collected.reclaimed_tokens,
        pruned.reclaimed,
    ]
    assert week.total == console.get("/").context["totals"].reclaimed
    assert console.get("/?days=1").context["chart"].total == pruned.reclaimed


def test_the_filters_work_as_a_plain_form_which_sends_its_blank_fields(console, small):
    assert "Small" in words(console.get("/?q=small&health=&tag=&policy=&sort=&days="))
