import pytest
from django.contrib.admin import site
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from ctxgc.models import Policy
from ctxgc.search import index, results
from ctxgc.sessions.log import clear_logs
from ctxgc.summaries.editing import override
from tests.build import OPERATOR, add, assistant, part, rounds, sent_text, summarize, user
from tests.web.pages import form_with, queries, words


@pytest.fixture
def session(new_session):
    """Part 3 is a call, and part 4 its result."""
    return new_session(user("Fix it.\nToday."), *rounds(12), keep_last_n_messages=2, title="Job")


def address(row, view="change"):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{view}", args=[row.pk])


def save(admin, row, **fields):
    return admin.post(address(row), form_with(admin.get(address(row)), "state") | fields)


def test_every_list_and_page_opens_with_nothing_inline(admin, session):
    summarize(session)
    clear_logs(["default"], OPERATOR)
    for model in site._registry:
        listing = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        searches = [f"{listing}?q={q}" for q in ("", f"{session.id}+3+a", "9" * 30)]
        for page in [*searches, *map(address, model.objects.all()[:1])]:
            response = admin.get(page)
            assert response.status_code == 200, page
            assert " style=" not in response.text, page
            assert "<script>" not in response.text, page


def test_a_list_reads_no_text_and_its_queries_do_not_grow(admin, session):
    lists = ["/admin/ctxgc/part/", "/admin/ctxgc/message/"]
    few = [queries(admin, page) for page in lists]
    add(session, *rounds(30, start=12))
    assert [queries(admin, page) for page in lists] == few
    with CaptureQueriesContext(connection) as captured:
        for page in lists:
            admin.get(page)
    assert not any('"text"' in q["sql"] or '"raw"' in q["sql"] for q in captured)


def test_words_are_found_in_every_session_and_a_cut_list_says_so(admin, session, monkeypatch):
    add(session, user(f"{'Some words. ' * 30}A Tulip, red."), user("A tulip."))

    def listed(model, query):
        page = admin.get(f"/admin/ctxgc/{model}/", {"q": query})
        return [
            row.number for row in page.context["cl"].result_list
        ], "Only the newest" in page.text

    last = session.messages.count()
    assert listed("message", "tulip") == ([last, last - 1], False)
    assert listed("part", "red tulip") == ([session.parts.count() - 1], False)
    for module in (index, results):
        monkeypatch.setattr(module, "MAX_MATCHES", 1)
    assert listed("message", "tulip") == ([last], True)


def test_an_edit_is_revisioned_and_logged_and_keeps_its_line_ends(admin, session):
    assert save(admin, part(session, 1)).status_code == 302
    assert not session.runs.exists()
    save(admin, part(session, 1), text="Mend it.\r\nToday.", note="Typo")
    assert "Mend it.\nToday." in sent_text(session)
    run = session.runs.get()
    assert (run.kind, run.actor, run.note) == ("edit", "admin", "Typo")
    assert run.revisions.get().text == "Fix it.\nToday."


def test_an_edit_under_a_hand_written_summary_says_that_the_summary_was_kept(admin, session):
    summarize(session)
    override(session.id, "Mine.", OPERATOR)
    listing = admin.get(save(admin, part(session, 4), text="Corrected.").url)
    assert "The summary was kept" in words(listing)
    assert "Mine." in sent_text(session)


def test_a_refusal_is_an_error_on_the_form_and_undoes_the_rest(admin, session):
    assert "must be a JSON object" in words(save(admin, part(session, 3), text="not json"))
    assert "max depth" in words(save(admin, part(session, 1), text="New", max_depth=-5))
    assert not session.runs.exists()


def test_text_that_a_form_would_damage_stays_as_it_is(admin, new_session):
    session = new_session(user("Hi"), assistant("a\0b"), user("Ok"))
    assert "<textarea" not in admin.get(address(part(session, 2))).text
    save(admin, part(session, 2), text="", state="PINNED")
    assert (part(session, 2).text, part(session, 2).state) == ("a\0b", "PINNED")


def test_a_bulk_prune_is_one_run_and_takes_the_result_with_its_call(admin, session):
    chosen = [part(session, n).id for n in (2, 3)]
    admin.post("/admin/ctxgc/part/", {"action": "prune", "_selected_action": chosen})
    assert (session.runs.get().record_count, part(session, 4).state) == (3, "PRUNED")
    message = part(session, 3).message_id
    admin.post("/admin/ctxgc/message/", {"action": "release", "_selected_action": message})
    assert part(session, 4).fate == "live"


def test_a_session_is_checked_and_collected_when_it_is_saved(admin, session):
    form = {"title": "New", "tags": "a, b", "policy": Policy.objects.first().id, "budget": 1_500}
    assert "no such setting" in words(admin.post(address(session), form | {"overrides": '{"x":1}'}))
    admin.post(address(session), form)
    session.refresh_from_db()
    assert (session.title, session.tags, session.last_run.actor) == ("New", ["a", "b"], "admin")
    assert session.payload_tokens <= 1_500


def test_a_title_that_was_not_touched_keeps_its_lines(admin, new_session):
    session = new_session(title="Two\nlines")
    shown = admin.get(address(session)).context["adminform"].form["title"].value()
    form = {"title": shown.replace("\n", ""), "policy": session.policy_id, "archived": "on"}
    admin.post(address(session), form)
    session.refresh_from_db()
    assert (session.title, session.archived) == ("Two\nlines", True)


def test_editing_the_newest_summary_makes_a_version(admin, session):
    summarize(session)
    first = session.summary
    admin.post(address(first), {"text": "All went well."})
    assert "All went well." in sent_text(session)
    assert "<textarea" not in admin.get(address(first)).text
    admin.post("/admin/ctxgc/summary/", {"action": "revert", "_selected_action": first.id})
    assert "All went well." not in sent_text(session)


def test_neither_a_summary_nor_the_log_can_be_deleted(admin, session):
    summarize(session)
    run = session.last_run
    for row in (session.summary, run):
        assert admin.post(address(row, "delete"), {"post": "yes"}).status_code == 403
    assert admin.post(address(run), {"note": "Forged"}).status_code == 403
