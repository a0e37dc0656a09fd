import gzip
import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from ctxgc.lab import limits, work
from ctxgc.lab.experiments import cancel_experiment
from ctxgc.lab.files import experiment_files
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Experiment, Part, Policy, Quote, Session, Subject, Trial, User
from ctxgc.sessions.edit import edit_part
from tests.build import OPERATOR, assistant, call, result, rounds, user
from tests.web.pages import HTMX, url, words

HISTORY = [
    user("Go."),
    assistant("Looking.", call("a")),
    result("a", "<b>The key</b> is secret_total here."),
    *rounds(24),
    assistant("It was secret_total, as <i>said</i>."),
]
WINDOW, TRACING = 1, 2


pytestmark = pytest.mark.usefixtures("data_folder")


@pytest.fixture
def session(new_session):
    return new_session(*HISTORY, title="<Long>", policy="threshold", model="claude-sonnet-4-5")


def start(client, **fields):
    response = client.post("/lab/", {"policy": "tracing", "budgets": "3k", **fields})
    assert response.status_code == 302, words(response)
    return response.url


def finish(client, **fields):
    address = start(client, **fields)
    assert run_next_experiment()
    return address


def file(*histories, name="runs.jsonl"):
    text = "\n".join(json.dumps({"messages": history}) for history in histories)
    return SimpleUploadedFile(name, gzip.compress(text.encode()))


def test_an_experiment_waits_runs_and_changes_no_session(console, session):
    before = list(Session.objects.values()), list(Part.objects.values())
    address = start(console, session=session.id, budgets="2,000, 3k")
    assert "Waiting for a worker" in words(console.get(address))
    assert run_next_experiment()
    assert console.get(address, headers=HTMX | {"HX-Target": "progress"})["HX-Refresh"]
    said = words(console.get(address))
    report = console.get(f"{address}results.json").json()
    for expected in (report["verdict"], "Sliding window at 3,000 loses money", "$3.75 to write"):
        assert expected in said
    assert [row["budget"] for row in report["results"]] == [None, 2000, 2000, 3000, 3000]
    assert (list(Session.objects.values()), list(Part.objects.values())) == before


def test_a_sessions_loss_opens_at_its_turn_from_the_sessions_own_text(console, session):
    address = finish(console, session=session.id)
    assert "secret_total Name · <Long> 26" in words(console.get(f"{address}losses/{WINDOW}/"))
    assert "Nothing was lost" in words(console.get(f"{address}losses/{WINDOW}/?kind=passage"))
    page = console.get(f"{address}losses/{WINDOW}/1/1/")
    assert "&lt;b&gt;The key&lt;/b&gt; is <mark>secret_total</mark>" in page.text
    assert "It was <mark>secret_total</mark>, as &lt;i&gt;" in page.text
    assert "Result of read_file" in words(page)
    assert url(session, "parts/4/") in page.text
    stored = [list(model.objects.values()) for model in (Experiment, Subject, Trial, Quote)]
    assert "secret_total" not in str(stored)
    assert "Long" not in str(stored)

    edit_part(session.id, 4, "Nothing to see.", OPERATOR)
    page = console.get(f"{address}losses/{WINDOW}/1/1/")
    assert "changed since" in page.text
    assert "The key" not in page.text


def test_a_policys_loss_says_what_the_collector_did(console, session):
    address = finish(console, session=session.id, policy="expiry", budgets="")
    Policy.objects.filter(name="expiry").delete()
    said = words(console.get(f"{address}losses/{TRACING}/1/1/"))
    assert "of the replay, at turn" in said
    assert "Older than its max depth" in said


ASKED = [
    user("Go."),
    assistant("Shall I refund it?"),
    user("Yes, but <never> twice."),
    assistant(None, call("r", "refund", order_id="W17")),
    result("r", "ok"),
    *rounds(24),
]


@pytest.mark.parametrize(
    ("kind", "listed", "marked"),
    [
        (
            "instruction",
            "Yes, but <never> twice. Instruction, for",
            "Yes, but &lt;never&gt; twice.",
        ),
        ("question", "Shall I refund it? Question, for", "Shall I refund it?"),
        ("action", "refund W17 Action, for", "W17"),
    ],
)
def test_a_lost_essential_is_listed_and_opens_where_it_had_been(console, kind, listed, marked):
    address = finish(console, file=file(ASKED))
    scores = console.get(address)
    assert f"losses/{WINDOW}/?kind={kind}" in scores.text
    assert f"losses/{TRACING}/?kind={kind}" not in scores.text
    assert "without the request" in words(scores)
    losses = console.get(f"{address}losses/{WINDOW}/?kind={kind}")
    assert listed in words(losses)
    (only,) = losses.context["page"]
    page = console.get(f"{address}losses/{WINDOW}/1/{only.number}/")
    assert f"<mark>{marked}</mark>" in page.text
    assert f"It was missing for {only.loss.count} turns" in words(page)


def test_a_lost_action_names_the_run_that_removed_it(console, new_session):
    address = finish(console, session=new_session(*ASKED).id, policy="expiry", budgets="")
    (only,) = console.get(f"{address}losses/{TRACING}/?kind=action").context["page"]
    said = words(console.get(f"{address}losses/{TRACING}/1/{only.number}/"))
    assert f"Collected by run {only.loss.removal.run} of the replay" in said


def test_an_experiment_of_the_first_release_says_what_it_did_not_measure(console, session):
    address = finish(console, session=session.id)
    for trial in Trial.objects.all():
        for key in ("instructions", "questions", "actions", "unmeasured"):
            del trial.score[key]
        del trial.score["faults"]["request_lost"], trial.score["faults"]["altered"]
        for loss in trial.losses:
            del loss["shown_before"], loss["last_run"]
        trial.save()
    said = words(console.get(address))
    assert "Sliding window 3,000" + " Not measured" * 3 in said
    assert "loses no instruction" not in said
    assert "did not measure" in words(console.get(f"{address}losses/{WINDOW}/?kind=action"))
    assert "<mark>secret_total</mark>" in console.get(f"{address}losses/{WINDOW}/1/1/").text
    window = console.get(f"{address}results.json").json()["results"][WINDOW]
    assert (window["actions"], window["faults"]["altered"], window["names"]["lost"]) == (
        None,
        None,
        1,
    )


def test_a_file_and_its_quoted_parts_are_kept_until_the_experiment_is_deleted(console):
    broken = SimpleUploadedFile("notes.json", b"{broken")
    address = finish(console, file=[file(HISTORY, [user("Hi")], HISTORY), broken], prices="gpt-4")
    paths = [path for _, path in experiment_files(Experiment.objects.get())]
    assert not Session.objects.exists()
    said = words(console.get(address))
    for expected in (
        "2 conversations",
        "2 skipped",
        "no assistant message",
        "tracing at 3,000 wins",
        "X-Ctxgc-Policy",
    ):
        assert expected in said
    assert "<mark>secret_total</mark>" in console.get(f"{address}losses/{WINDOW}/3/1/").text
    assert console.get(f"{address}losses/{WINDOW}/").context["page"].paginator.count == 2
    assert set(Quote.objects.values_list("message", flat=True)) == {3, len(HISTORY)}
    console.post(f"{address}delete/")
    assert not Quote.objects.exists()
    assert not any(path.exists() for path in paths)
    assert console.get(address).status_code == 404


def test_applying_sets_policy_and_budget_collects_and_is_logged(console, session):
    address = finish(console, session=session.id)
    said = words(console.post(f"{address}apply/", {"contender": TRACING}, follow=True))
    assert "Applied tracing at 3,000 to 1 session." in said
    session.refresh_from_db()
    assert (session.policy.name, session.budget) == ("tracing", 3000)
    assert session.payload_tokens <= 3000 < session.history_tokens
    page = words(console.get(url(session, f"runs/{session.run_count}/")))
    assert "Policy threshold tracing" in page
    assert "Applied from the lab's experiment" in page
    assert console.post(f"{address}apply/", {"contender": WINDOW}).status_code == 400
    Policy.objects.filter(name="tracing").update(settings={"low_water": 0.5})
    assert "edited since" in words(console.post(f"{address}apply/", {"contender": TRACING}))


def test_a_viewer_reads_results_and_can_do_nothing_else(console, session):
    address = finish(console, session=session.id)
    console.force_login(User.objects.create_user("vic", role="viewer"))
    assert "Apply" not in words(console.get(address))
    assert "Run the experiment" not in words(console.get("/lab/"))
    for write in ("/lab/", *(f"{address}{verb}/" for verb in ("apply", "cancel", "delete"))):
        assert console.post(write, {"contender": TRACING}).status_code == 403


def test_the_overviews_selection_and_a_session_lead_to_the_lab(console, session):
    page = console.post("/bulk/", {"action": "lab", "session": session.id}, follow=True)
    assert f'value="{session.id}" checked' in page.text
    assert f"/lab/?session={session.id}" in console.get(url(session)).text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"session": []}, "Choose a session or a file"),
        ({"session": "gone"}, "No session has the id"),
        ({"policy": []}, "Choose a policy"),
        ({"budgets": "lots"}, "'lots' is not a budget"),
        ({"budgets": "0"}, "must be between 1 and"),
        ({"budgets": "1 2 3 4 5"}, "at most 4 budgets"),
        ({"prices": "mine"}, "No prices are known"),
    ],
)
def test_a_form_that_is_refused_says_why(console, small, fields, cause):
    response = console.post("/lab/", {"session": small.id, "policy": "tracing", **fields})
    assert (response.status_code, Experiment.objects.count()) == (400, 0)
    assert cause in words(response)


def test_what_is_over_a_limit_is_refused_or_skipped(console, session, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_MESSAGES_EACH", 10)
    assert "over 10 messages" in words(
        console.post("/lab/", {"session": session.id, "policy": "tracing"})
    )
    said = words(console.get(finish(console, file=file(HISTORY))))
    assert "The experiment failed" in said
    assert "over 10 messages" in said
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    assert console.post("/lab/", {"file": file(HISTORY), "policy": "tracing"}).status_code == 400
    assert len(list((tmp_path / "lab").iterdir())) == 1  # that of the failed experiment


def after_first_conversation(monkeypatch, act):
    store = work._store

    def storing(*arguments):
        store(*arguments)
        monkeypatch.setattr(work, "_store", store)
        act()

    monkeypatch.setattr(work, "_store", storing)


def test_a_cancelled_experiment_keeps_what_it_had_finished(console, monkeypatch):
    after_first_conversation(monkeypatch, lambda: cancel_experiment(Experiment.objects.get()))
    said = words(console.get(finish(console, file=file(HISTORY, HISTORY))))
    assert "1 conversation," in said
    assert "was cancelled" in said


def test_an_experiment_goes_on_where_its_dead_worker_left_it(console, monkeypatch):
    def lose_lease():
        Experiment.objects.update(lease="other", lease_until=timezone.now() + timedelta(hours=1))

    after_first_conversation(monkeypatch, lose_lease)
    finish(console, file=file(HISTORY, HISTORY))
    first = Subject.objects.get()
    assert not run_next_experiment()
    Experiment.objects.update(lease_until=timezone.now())
    assert run_next_experiment()
    assert (Experiment.objects.get().status, Subject.objects.count()) == ("done", 2)
    assert Subject.objects.get(number=1) == first


def test_an_experiment_that_keeps_breaking_fails(console, small, monkeypatch):
    monkeypatch.setattr(work, "replay_input_from_session", lambda session: 1 / 0)
    address = start(console, session=small.id)
    assert [run_next_experiment() for _ in range(4)] == [False, False, False, True]
    assert "an internal error (ZeroDivisionError)" in words(console.get(address))


def test_a_conversation_of_one_turn_is_plotted_and_has_no_winner(console):
    address = finish(console, file=file([user("Hi"), assistant("Hello")]), budgets="")
    assert "nothing had to be collected" in words(console.get(address))
    for missing in ("losses/9/", "losses/1/9/1/", "losses/1/1/1/"):
        assert console.get(address + missing).status_code == 404
