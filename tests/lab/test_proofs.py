import json

import pytest
from django.utils import timezone

from ctxgc.engine.values import Dialect, State
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.lab.proof import work
from ctxgc.lab.proof.actions import cancel_proof
from ctxgc.lab.proof.work import run_next_proof
from ctxgc.lab.views import proofs as views
from ctxgc.models import Call, Endpoint, Preset, Proof, Purge, Sample
from ctxgc.purge import requests
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, call, result, rounds, user
from tests.lab.test_views import TRACING, file, finish
from tests.purge.scanning import columns_with, done, purge_parts, purge_string
from tests.scripted import error, reply
from tests.web.pages import HTMX, words

pytestmark = pytest.mark.usefixtures("data_folder")

SECRET = "walnut-7731-key"
HISTORY = [
    user("Go."),
    assistant("Looking.", call("a", path="keys.txt")) | {"log": {"copy": SECRET}},
    result("a", f"It holds {SECRET}."),  # part 4
    *rounds(12, 120),
]


def is_full(request):
    ids = [message.get("tool_call_id") for message in request["messages"]]
    return (
        "a" in ids
        and "c0" in ids
        and "[" not in "".join(message["content"] or "" for message in request["messages"][3:])
    )


def reading(path):
    return reply(None, "tool_calls", tool_calls=[call("x", path=path)])


@pytest.fixture(autouse=True)
def endpoint(db, provider, monkeypatch):
    monkeypatch.setattr(work, "RETRY_SECONDS", (0, 0))
    provider.default = reading("next.py")
    return Endpoint.objects.create(
        name="own", url=provider.url, model="m", input_price=2, output_price=10
    )


@pytest.fixture
def session(new_session):
    return new_session(*HISTORY, title="<Long>")


@pytest.fixture
def experiment(console, session):
    return finish(console, session=session.id, budgets="1000")


def estimate(console, experiment, **fields):
    form = {"contender": TRACING, "endpoint": "own", "turns": 4, "reply_tokens": 100} | fields
    response = console.post(f"{experiment}proofs/", form)
    assert response.status_code == 302, words(response)
    assert run_next_proof()
    return response.url


def run(console, address):
    assert console.post(f"{address}start/").status_code == 302
    run_next_proof()
    return words(console.get(address))


def prove(console, experiment, **fields):
    return run(console, estimate(console, experiment, **fields))


def during_call(monkeypatch, number, act):
    """Acts once that call has been answered, and before its reply is stored."""
    real, calls = work.call_model, []

    def calling(*arguments):
        calls.append(real(*arguments))
        if len(calls) == number:
            act()
        return calls[-1]

    monkeypatch.setattr(work, "call_model", calling)


def test_the_cost_comes_first_and_then_each_turn_is_asked_three_times(
    console, experiment, provider
):
    Preset.objects.create(name="warm", parameters={"temperature": 0.7})
    address = estimate(console, experiment, turns=500, preset="warm")
    proof, samples = Proof.objects.get(), list(Sample.objects.all())
    assert 3 < len(samples) == proof.differing_turns < 13
    tokens, calls = sum(2 * s.full_tokens + s.payload_tokens for s in samples), 3 * len(samples)
    assert proof.estimate == pytest.approx((2 * 1.2 * tokens + 10 * 100 * calls) / 1e6, rel=1e-3)
    assert f"up to about ${proof.estimate:.4f}" in words(console.get(address))
    assert not run_next_proof()
    assert provider.requests == []

    for _ in range(2):  # a double click
        console.post(f"{address}start/")
    polled = console.get(address, headers=HTMX | {"HX-Target": "progress"})
    assert f"0 of {len(samples)} turns finished" in words(polled)
    assert run_next_proof()
    said = run(console, address)
    assert len(provider.requests) == calls
    for first, second, third in zip(*[iter(provider.requests)] * 3, strict=True):
        assert first == second != third
        assert (is_full(first), is_full(third)) == (True, False)
        assert not list(DIALECTS[Dialect.OPENAI].broken_rules(third))
        assert (third["model"], third["temperature"], third["max_tokens"]) == ("m", 0.7, 100)
        assert third["tools"][0]["function"]["name"] == "read_file"
    assert "Agrees with itself 100%" in said
    assert "Agrees with the payload 100%" in said
    assert "Difference 0 points 95% interval: −" in said
    proof.refresh_from_db()
    assert proof.spent == pytest.approx(sum(call.cost for call in Call.objects.all()))
    assert proof.spent <= proof.estimate


def test_turns_that_differ_are_shown_side_by_side(console, experiment, provider):
    provider.default = lambda request: reading("a.py") if is_full(request) else reply("<b>Lost</b>")
    address = estimate(console, experiment, turns=500)
    said = run(console, address)
    assert "The payload changes what the model does" in said
    assert "Difference −100 points" in said
    read = 'read_file {"path": "a.py"}'
    assert f"From the full history, again {read} From the payload <b>Lost</b>" in said
    assert "<b>Lost" not in console.get(address).text
    assert "100% 0% Done" in words(console.get(f"{experiment}proofs/"))


def test_a_files_conversation_is_proved_while_the_file_is_kept(console, provider):
    experiment = finish(console, file=file([user("Hi")], HISTORY), budgets="1000")
    provider.default = lambda _: reply(f"{SECRET} " + f"w{len(provider.requests)} " * 9)
    assert "runs.jsonl, message" in prove(console, experiment, turns=1)
    done(requests.purge_string(SECRET, None, OPERATOR, project="default"))
    assert columns_with(SECRET) == set()
    assert "no longer kept" in words(console.get(estimate(console, experiment)))


def test_turns_over_a_known_window_are_not_sampled(console, experiment, endpoint):
    Endpoint.objects.update(window=1_600)
    said = words(console.get(estimate(console, experiment, turns=500)))
    proof = Proof.objects.get()
    assert 0 < proof.turns_over_window == proof.differing_turns - proof.samples.count()
    assert max(proof.samples.values_list("full_tokens", flat=True)) <= 1_500
    assert "over the model’s window" in said


@pytest.mark.parametrize(
    "answer", [error(400, "maximum context length is 900 tokens"), reply("Hm.", prompt_tokens=512)]
)
def test_a_turn_that_proves_too_long_is_left_out_after_one_call(
    console, experiment, provider, answer
):
    provider.script = [answer]
    said = prove(console, experiment)
    assert len(provider.requests) == 1 + 9
    assert "1 of 4 sampled turns left out" in said
    assert "Over the model’s window" in said
    assert "Turns compared 3" in said


@pytest.mark.parametrize(
    "answer", [reply(None, refusal="No."), reply("", "content_filter"), error(400, "bad order")]
)
def test_a_refusal_of_the_payload_alone_counts_against_it(console, experiment, provider, answer):
    provider.script = [provider.default, provider.default, answer]
    said = prove(console, experiment)
    assert "Agrees with the payload 75%" in said
    assert "Among the replies: 1 refused." in said


def test_failing_calls_are_retried_then_stop_the_proof_which_can_go_on(
    console, experiment, provider
):
    good, down = provider.default, error(503, "Overloaded")
    provider.script, provider.default = [down, good, good, good, good], down
    address = estimate(console, experiment, turns=5)
    said = run(console, address)
    assert len(provider.requests) == 5 + 3 * 3
    for expected in ("3 turns in a row failed", "503: Overloaded", "not a random", "Go on with 4"):
        assert expected in said
    provider.default = good
    assert "Turns compared 5" in run(console, address)
    assert Call.objects.count() == 15


def test_the_endpoints_daily_cap_holds(console, experiment, provider):
    Endpoint.objects.update(daily_cap=0.001)
    assert "the daily cap of $0.001 is reached" in prove(console, experiment)
    assert provider.requests == []


def test_cancelling_stops_the_calls_and_keeps_what_was_paid_for(
    console, experiment, provider, monkeypatch
):
    address = estimate(console, experiment)
    during_call(monkeypatch, 4, lambda: cancel_proof(Proof.objects.get()))
    said = run(console, address)
    assert len(provider.requests) == 4
    assert "was cancelled" in said
    assert "Turns compared 4" in run(console, address)
    assert len(provider.requests) == 12


def test_after_a_workers_death_only_the_call_in_flight_is_made_again(
    console, experiment, provider, monkeypatch
):
    def die():
        raise SystemExit

    address = estimate(console, experiment)
    during_call(monkeypatch, 5, die)
    with pytest.raises(SystemExit):
        run(console, address)
    assert not run_next_proof()
    Proof.objects.update(lease_until=timezone.now())
    assert run_next_proof()
    assert len(provider.requests) == 12 + 1
    assert "Turns compared 4" in words(console.get(address))


def test_pruned_text_is_in_no_request(console, session, experiment, provider):
    address = estimate(console, experiment)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[4])
    assert "Turns compared" in run(console, address)
    assert SECRET not in json.dumps(provider.requests)
    assert "keys.txt" not in json.dumps(provider.requests)
    for request in provider.requests:
        assert not list(DIALECTS[Dialect.OPENAI].broken_rules(request))


def test_secrets_are_redacted_as_for_a_summarizer(console, new_session, provider):
    calls = (
        call("p", "login", password="swordfish9"),
        call("q", "bash", command='PGPASSWORD="swordfish9" psql'),
    )
    results = result("p", [{"type": "text", "text": "DB_PASSWORD=swordfish9"}]), result("q", "ok")
    session = new_session(user("Go."), assistant(None, *calls), *results, *rounds(12, 120))
    prove(console, finish(console, session=session.id, budgets="1000"), turns=1)
    assert json.dumps(provider.requests[0]).count("[redacted]") == 3
    assert "swordfish9" not in json.dumps(provider.requests)


@pytest.mark.parametrize(
    "remove",
    [
        lambda session: set_state(session.id, State.PRUNED, OPERATOR, part_ids=[4]),
        lambda session: purge_parts(session, 4),
        lambda session: purge_string(SECRET, session),
    ],
)
def test_what_is_removed_during_a_proof_is_not_sent_again(
    console, session, experiment, provider, monkeypatch, remove
):
    during_call(monkeypatch, 1, lambda: remove(session))
    assert "Turns compared" in prove(console, experiment)
    assert SECRET in json.dumps(provider.requests[0])
    assert SECRET not in json.dumps(provider.requests[1:])


def test_a_session_that_grows_meanwhile_loses_no_turn(
    console, session, experiment, provider, monkeypatch
):
    during_call(monkeypatch, 1, lambda: add(session, *rounds(1, start=50)))
    assert "Turns compared 4" in prove(console, experiment)
    assert len(provider.requests) == 12


def test_a_proof_waits_for_an_unfinished_purge_and_stores_no_reply_from_before_it(
    console, session, experiment, provider, monkeypatch
):
    provider.script = [reply(f"It is {SECRET}.")]
    during_call(monkeypatch, 1, lambda: requests.purge_string(SECRET, session.id, OPERATOR))
    assert "Waiting for a worker" in prove(console, experiment)
    assert len(provider.requests) == 1
    assert "sample.replies" not in columns_with(SECRET)
    done(Purge.objects.get())
    assert run_next_proof()
    assert Proof.objects.get().status == "done"
    assert SECRET not in json.dumps(provider.requests[1:])


@pytest.mark.parametrize(
    "purge",
    [
        lambda session: purge_parts(session, 4),
        lambda session: purge_string(SECRET, session),
        lambda session: done(requests.purge_sessions([session.id], OPERATOR)),
    ],
)
def test_a_purge_reaches_replies_and_errors(console, session, experiment, provider, purge):
    provider.script = [error(403, f"flagged: {SECRET}"), reply(f"{SECRET}, a nutty key")]
    address = estimate(console, experiment)
    run(console, address)
    assert {"sample.replies", "sample.error"} <= columns_with(SECRET)
    purge(session)
    assert not {c for c in columns_with(SECRET, "nutty") if c.startswith(("sample", "proof"))}
    said = words(console.get(address))
    assert "erased the replies" in said or "went with their sessions" in said


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"endpoint": "other"}, "No endpoint is named 'other'"),
        ({"preset": "other"}, "No preset is named"),
        ({"contender": 1}, "one of the experiment's policies"),
        ({"turns": 501}, "from 1 to 500 turns"),
        ({"reply_tokens": "x"}, "must be a whole number"),
        ({"model": "a\0"}, "printable"),
    ],
)
def test_a_form_that_is_refused_says_why(console, small, fields, cause):
    form = {"contender": TRACING, "endpoint": "own", **views.DEFAULTS, **fields}
    response = console.post(f"{finish(console, session=small.id)}proofs/", form)
    assert (response.status_code, Proof.objects.count()) == (400, 0)
    assert cause in words(response)


def test_a_proof_is_found_only_through_its_own_experiment(console, small):
    one, other = finish(console, session=small.id), finish(console, session=small.id)
    address = estimate(console, one)
    assert "Every payload is the full history" in words(console.get(address))
    assert console.get(address.replace(one, other)).status_code == 404
    assert console.post(f"{address.replace(one, other)}start/").status_code == 404
