import re

import pytest

from ctxgc.sessions.setup import Setup, create_child
from ctxgc.summaries.editing import override
from ctxgc.web.text_diff import diff_lines
from tests.build import OPERATOR, add, chat, sent_text, summarize, user, work
from tests.scripted import error, prompt_size
from tests.web.pages import HTMX, queries, url, words


@pytest.fixture
def talk(new_session):
    return new_session(user("Plan the trip."), *chat(12), title="Talk", keep_last_n_messages=2)


def test_summarize_now_shows_its_job_and_then_the_version_with_sources_and_cost(
    console, talk, provider
):
    assert "No summary yet" in words(console.get(url(talk, "summary/")))
    console.post(url(talk, "summary/start/"))
    assert "Summary queued" in words(console.get(url(talk)))
    work(talk)
    assert "Version 1 is in the payload" in words(console.get(url(talk)))
    page = console.get(url(talk, "summary/"))
    assert "Version 1 Model In the payload" in words(page)
    assert "Reply 1." in words(page)
    read = sum(map(prompt_size, provider.requests + provider.rule_requests))
    assert f"{read:,} in, 200 out Cost $0.000" in words(page)
    assert url(talk, "messages/2/") in page.text
    assert url(talk, "messages/23/") in page.text


def test_a_running_job_shows_its_batch(console, talk):
    console.post(url(talk, "summary/start/"))
    talk.jobs.update(status="running", batches=7, batches_done=2)
    assert "Summarizing batch 3 of 7" in words(console.get(url(talk)))


def test_a_failure_shows_its_cause_and_the_retry_or_the_pause(console, talk, provider):
    provider.script = [error(500, "<b>down</b>"), error(401, "bad key")]
    summarize(talk)
    page = console.get(url(talk))
    assert "Attempt 1 failed" in words(page)
    assert "Next attempt at" in words(page)
    assert "<b>down" not in page.text
    work(talk)
    for address in (url(talk), url(talk, "summary/")):
        said = words(console.get(address))
        assert all(each in said for each in ("Summary failed", "bad key", "summaries resume at"))
    assert "can be tested or changed in Settings" in said


def test_a_job_can_be_cancelled_once(console, talk):
    console.post(url(talk, "summary/start/"))
    assert console.post(url(talk, "summary/cancel/"), headers=HTMX).status_code == 200
    assert talk.jobs.get().status == "cancelled"
    assert console.post(url(talk, "summary/cancel/"), headers=HTMX).status_code == 409


def test_versions_are_edited_compared_reverted_and_reset(console, talk):
    for base, day in enumerate(("Monday", "Friday")):
        console.post(url(talk, "summary/edit/"), {"text": f"We leave on {day}.", "base": base})
    assert "Friday" in sent_text(talk)
    assert "on <mark>Friday</mark>" in console.get(url(talk, "summary/2/?against=1")).text
    console.post(url(talk, "summary/1/revert/"))
    assert "Monday" in sent_text(talk)
    console.post(url(talk, "summary/reset/"))
    assert "We leave" not in sent_text(talk)
    assert "Version 2" in words(console.get(url(talk, "summary/")))
    assert console.get(url(talk, "summary/3/")).status_code == 404


def test_an_edit_of_a_version_that_was_overtaken_is_refused_and_keeps_its_text(console, talk):
    override(talk.id, "Theirs.", OPERATOR)
    response = console.post(url(talk, "summary/edit/"), {"text": "Mine </textarea>", "base": 0})
    assert response.status_code == 409
    assert "Mine &lt;/textarea&gt;" in response.text
    assert response.context["base"] == 1
    assert "Theirs." in sent_text(talk)


def test_a_rebuild_keeps_the_summary_in_the_payload_meanwhile(console, talk):
    summarize(talk)
    console.post(url(talk, "summary/rebuild/"))
    said = words(console.get(url(talk, "summary/")))
    assert "Rebuild queued" in said
    assert "Version 1 is in the payload" in said


def test_memories_name_their_version(console, new_session, provider):
    session = new_session(user("Hi"), policy="rolling", keep_last_n_messages=2)
    add(session, *chat(12, 200))
    summarize(session)
    assert "Folded into version 1" in words(console.get(url(session, "summary/memories/")))


def test_parent_and_child_link_to_each_other(console, owner, talk):
    override(talk.id, "Notes.", OPERATOR)
    child = create_child(talk.id, owner, OPERATOR, Setup(title="Scout"))
    assert url(child) in console.get(url(talk)).text
    said = words(console.get(url(child, "summary/")))
    assert "Sub-agent of Talk" in said
    assert "Version 1 Inherited" in said


def test_more_versions_take_no_more_queries(console, talk):
    counts = []
    for _ in range(2):
        for n in range(3):
            override(talk.id, f"Text {n}", OPERATOR)
        counts.append(queries(console, url(talk, "summary/")))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("write", ["start", "rebuild", "cancel", "reset", "edit", "1/revert"])
def test_a_viewer_reads_the_summary_and_cannot_change_it(viewer, talk, write):
    override(talk.id, "Notes.", OPERATOR)
    assert f"summary/{write}/" not in viewer.get(url(talk, "summary/")).text
    assert viewer.post(url(talk, f"summary/{write}/"), {"text": "x"}).status_code == 403


def test_a_comparison_folds_what_is_the_same():
    lines = [f"line {n}" for n in range(20)]
    compared = diff_lines("\n".join(lines), "\n".join([*lines[:10], "new", *lines[10:]]))
    assert [(line.tone, line.count) for line in compared if line.tone != "same"] == [
        ("folded", 8),
        ("added", 1),
        ("folded", 8),
    ]
    assert diff_lines("same", "same") == []


def test_a_missing_endpoint_is_reported_once(console, new_session):
    session = new_session(user("Go."), *chat(12), endpoint="gone")
    summarize(session)
    shown = re.sub(
        r"<p [^>]* hidden>.*?</p>|<[^>]*>", "", console.get(url(session, "summary/")).text
    )
    assert shown.count("endpoint is named") == 1


def test_the_newest_versions_own_text_makes_no_version_and_no_conflict(console, small):
    for _ in range(2):
        form = {"text": "So far, so good.", "base": 0}
        response = console.post(url(small, "summary/edit/"), form, follow=True)
        assert "Saved the summary" in words(response)
    assert override(small.id, "So far, so good.\r\n", OPERATOR) is None
    assert small.summaries.count() == small.runs.count() == 1
