import pytest

from tests.build import add, fates, rounds, system, user
from tests.web.pages import form_with, ids, url, words


@pytest.fixture
def full(new_session):
    history = (system("Be brief."), user("Fix it."), *rounds(12))
    return new_session(*history, budget=3_300, keep_last_n_messages=2)


@pytest.mark.parametrize("budget", ["", "1500"])
def test_applying_does_exactly_what_the_preview_showed(console, full, budget):
    before = fates(full)
    page = console.get(url(full, f"preview/?budget={budget}"))
    plan = page.context["plan"]
    assert ids(page, "p") == [change.after.id for change in plan.changes] != []
    assert fates(full) == before
    console.post(url(full, "preview/apply/"), {"version": full.version, "budget": budget})
    full.refresh_from_db()
    assert fates(full) == before | {change.after.id: change.after.fate for change in plan.changes}
    assert (full.payload_tokens, full.budget) == (plan.after.tokens, int(budget or 3_300))


def test_a_preview_that_is_out_of_date_is_not_applied_and_gives_way_to_a_new_one(console, full):
    seen = {"version": full.version, "budget": 1_500}
    add(full, user("One more thing."))
    response = console.post(url(full, "preview/apply/"), seen, follow=True)
    assert "The session has moved on" in words(response)
    assert (response.context["version"], response.context["budget"]) == (full.version, 1_500)
    assert not full.runs.exists()


def test_an_apply_that_is_sent_twice_says_that_it_was_applied(console, full):
    form = form_with(console.get(url(full, "preview/?budget=1500")), "version")
    for _ in range(2):
        assert "Applied." in words(console.post(url(full, "preview/apply/"), form, follow=True))
    assert full.runs.count() == 1
    other = console.post(url(full, "preview/apply/"), form | {"budget": 1_200}, follow=True)
    assert "nothing was applied" in words(other)


def test_a_larger_budget_shows_the_roots_that_would_come_back(console, new_session):
    session = new_session(user("Fix it."), *rounds(1, 3_000), budget=1_000)
    page = console.get(url(session, "preview/?budget=20000&fate=live"))
    assert "there is room for it again" in words(page)


def test_a_small_session_has_nothing_to_apply(console, small):
    page = console.get(url(small, "preview/"))
    assert "Nothing to collect" in words(page)
    assert "preview/apply/" not in page.text


@pytest.mark.parametrize("budget", ["0", "-1", "many", "999999999"])
def test_a_bad_budget_is_refused(console, small, budget):
    assert console.get(url(small, f"preview/?budget={budget}")).status_code == 400


def test_a_viewer_can_preview_and_not_apply(viewer, full):
    assert "preview/apply/" not in viewer.get(url(full, "preview/")).text
    assert viewer.post(url(full, "preview/apply/"), {"version": full.version}).status_code == 403
