"""Whatever goes wrong with a summarizer, no history is lost."""

from datetime import timedelta

import pytest
from django.utils import timezone

from ctxgc.jobs.attempts import MAX_ATTEMPTS
from ctxgc.models import Call, Endpoint, Preset
from ctxgc.summaries.compression import request_compression
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.work import run_job
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    filler,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    user,
    work,
)
from tests.providers import openai_tokens
from tests.scripted import HANG_UP, SECTIONS, error, prompt_size, reply

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

KEY = "sk-" + "T3st" * 8
GOOD = SECTIONS.format("Fix it.")


def echo(request):
    return reply(request["messages"][-1]["content"])


@pytest.fixture
def session(new_session):
    return new_session(user("Go."), *rounds(12), policy="threshold")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (error(429, "Slow down"), "answered 429: Slow down"),
        (error(500, "Oops"), "answered 500"),
        (error(401, "Bad key"), "answered 401"),
        (HANG_UP, "connection to the endpoint failed"),
        ((200, "<html>Gateway</html>"), "not a chat completion"),
        ((200, {"error": {"message": "Out of credit"}}), "Out of credit"),
        ((200, {"choices": []}), "not a chat completion: {'choices': []}"),
        ((200, {"choices": [{"message": "Hi"}]}), "not a chat completion"),
        (reply(None), "empty"),
        (reply("<think>Hmm.</think>\n"), "empty"),
        (reply(GOOD, "length"), "cut off"),
        (reply(GOOD, "MAX_TOKENS"), "cut off"),
        (reply(GOOD, "model_length"), "cut off by the window"),
        (reply(GOOD, "insufficient_system_resource"), "reason: insufficient_system_resource"),
        (reply(GOOD, "abort"), "did not finish"),
        (reply(GOOD, "tool_calls"), "did not finish"),
        (reply(GOOD, None), "finish reason: none"),
        (reply("I can't do that."), "refused"),
        (reply(None, refusal="No."), "refused: No."),
        (reply(GOOD, "content_filter"), "refused"),
        (reply(None, "tool_calls", tool_calls=[call("a")]), "called a tool"),
        (reply("Error: upstream timed out"), "an error message"),
        (reply("The user and the assistant read some files."), "lacks the sections"),
        (reply(GOOD + "\n- Then it read the file again." * 40), "loop"),
        (reply(GOOD + filler(900)), "the summary's size is 500"),
        (echo, "no smaller than its input"),
    ],
)
def test_a_bad_reply_commits_nothing_and_its_cause_is_in_the_log(session, provider, answer, cause):
    provider.default, before = answer, sent(session)
    assert summarize(session).status in ("queued", "failed")
    assert sent(session) == before
    assert not session.summaries.exists()
    assert not session.parts.exclude(coverage="").exists()
    assert session.last_run.kind == "failure"
    assert cause in session.last_run.note


@pytest.mark.parametrize("reason", ["stop", "STOP", "end_turn", "eos"])
def test_a_normal_stop_is_known_by_its_other_names(session, provider, reason):
    provider.default = reply(GOOD, reason)
    assert summarize(session).status == "done"


def compression_turn(session):
    job = request_compression(session.id, OPERATOR)
    run_job(job.id)
    job.refresh_from_db()
    return job


def test_a_compression_turn_that_did_not_finish_changes_nothing(session, provider):
    prune = call("a", "set_part_pruning_state", part_ids=[4], new_state="PRUNED")
    provider.default = reply(None, "insufficient_system_resource", tool_calls=[prune])
    assert "did not finish" in compression_turn(session).error
    assert not session.parts.filter(state="PRUNED").exists()


def test_a_compression_turn_is_not_shown_a_secret_in_a_hint(new_session, provider):
    login = call("a", "login", user="bo", password="marmalade")
    session = new_session(user("Go."), assistant(None, login), result("a", "ok"), *rounds(2))
    compression_turn(session)
    assert "login(bo [redacted])" in provider.prompts[0]
    assert "marmalade" not in provider.prompts[0]


@pytest.mark.parametrize("window", [2048, 3333, 4096])
def test_a_server_that_truncates_the_prompt_gets_batches_that_it_reads_whole(
    new_session, provider, window
):
    def truncating(request):
        size = prompt_size(request)
        goal = "Read whole." if size <= window else "Truncated."
        return reply(SECTIONS.format(goal), prompt_tokens=min(size, window))

    provider.default = truncating
    session = new_session(user("Go."), *rounds(24 if window == 4096 else 35))
    assert summarize(session).status == "done"
    assert sum(prompt_size(request) > window for request in provider.requests) == 1
    assert not session.summaries.filter(text__contains="Truncated.").exists()
    assert session.parts.filter(coverage="summary").count() >= 57


@pytest.mark.parametrize(
    "usage",
    [
        lambda size: {},
        lambda size: {"prompt_tokens": 10},
        lambda size: {"prompt_tokens": size * 4 // 5},
        lambda size: {"prompt_tokens": 600, "cache_read_input_tokens": size - 600},
    ],
)
def test_a_server_that_only_counts_differently_is_believed(session, provider, usage):
    provider.default = lambda asked: (200, reply(GOOD)[1] | {"usage": usage(prompt_size(asked))})
    assert (summarize(session).status, len(provider.requests)) == ("done", 1)


@pytest.mark.parametrize(
    ("said", "limits"),
    [
        ("max_tokens is too large: 850. This model supports at most 700 tokens.", [850, 700]),
        ("`max_tokens` must be less than or equal to `700`", [850, 700]),
        ("Invalid max_tokens value", [850, 425]),
    ],
)
def test_a_reply_limit_that_is_too_large_is_lowered(session, provider, said, limits):
    provider.default = lambda r: error(400, said) if r["max_tokens"] > 700 else reply(GOOD)
    assert summarize(session).status == "done"
    assert [request["max_tokens"] for request in provider.requests] == limits


@pytest.mark.parametrize("fault", ["is too large", "is not supported"])
def test_no_request_goes_without_a_reply_limit(session, provider, fault):
    def limit_in(request):
        return next(iter(request.keys() & {"max_tokens", "max_completion_tokens"}), None)

    provider.default = lambda request: error(400, f"{limit_in(request)} {fault}")
    assert fault in summarize(session).error
    assert all(map(limit_in, provider.requests))


def test_a_call_that_hangs_times_out(new_session, provider):
    provider.script = [provider.hold]
    session = new_session(user("Go."), *rounds(12), timeout=0.2)
    assert summarize(session).error == "no reply within 0.2 seconds"


def test_retries_back_off_end_and_then_the_breaker_holds(new_session, provider):
    provider.default = error(503, "Down")
    session = new_session(user("Go."), *rounds(20), policy="threshold", budget=3000)
    waits = []
    for _ in range(MAX_ATTEMPTS - 1):
        job = work(session)
        waits.append(job.not_before - timezone.now())
        run_job(job.id)  # too early, so nothing happens
    assert timedelta(0) < waits[0] < waits[1] < waits[2]
    assert work(session).status == "failed"
    assert len(provider.requests) == MAX_ATTEMPTS
    for n in range(10):
        add(session, *rounds(1, start=20 + n))
        assert openai_tokens(body(session)) <= 3000
    assert active_job(session) is None
    assert session.review_at == session.paused_until


@pytest.mark.parametrize("wait", ["900", "900.5", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_retry_waits_as_long_as_the_provider_asks(session, provider, wait):
    provider.script = [error(429, "Later", Retry_After=wait)]
    assert summarize(session).not_before > timezone.now() + timedelta(seconds=800)


def test_batches_before_a_failure_stay_and_the_retry_goes_on_from_there(new_session, provider):
    session = new_session(user("Go."), *rounds(20), memory_chunk_tokens=300)
    provider.script = [reply(GOOD), error(500, "Oops")]
    assert summarize(session).progress == "batch 2 of 3"
    assert work(session).status == "done"
    assert provider.prompts[1] == provider.prompts[2]
    assert session.summaries.count() == 3


def test_a_reply_that_is_cut_off_is_asked_for_again_with_more_room(session, provider):
    provider.script = [reply(None, "length")]
    assert summarize(session).status == "done"
    assert provider.requests[1]["max_tokens"] > 4 * provider.requests[0]["max_tokens"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 3000 tokens"),
        error(400, "Input tokens exceed the configured limit of 3000 tokens."),
        error(429, "Request too large for m on tokens per min (TPM): Limit 3000, Requested 9000."),
    ],
)
def test_an_overflow_is_answered_with_smaller_batches(new_session, provider, refusal):
    provider.default = lambda request: reply(GOOD) if openai_tokens(request) < 2500 else refusal
    session = new_session(user("Go."), *rounds(35))
    assert summarize(session).status == "done"
    assert session.parts.filter(coverage="summary").count() == 90


def test_the_summary_does_not_grow_from_run_to_run(new_session, provider):
    def swallow(request):
        earlier = (
            request["messages"][1]["content"].split("<earlier_summary>")[1].split("</earlier")[0]
        )
        return reply(earlier + GOOD + filler(150, len(provider.requests)))

    provider.default = swallow
    session = new_session(user("Go."), policy="threshold")
    for n in range(5):
        add(session, *rounds(10, start=10 * n))
        summarize(session)
    assert session.summaries.count() > 1
    assert max(summary.tokens for summary in session.summaries.all()) <= 625


def test_refused_parameters_are_adapted_once(new_session, provider):
    def reasoning_model(request):
        if "max_tokens" in request:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in request:
            return error(400, "Unsupported value: 'temperature' does not support 0.2")
        return reply(GOOD)

    Preset.objects.create(name="calm", parameters={"temperature": 0.2, "top_k": 20})
    provider.default = reasoning_model
    session = new_session(user("Go."), *rounds(20), preset="calm", memory_chunk_tokens=300)
    assert summarize(session).status == "done"
    assert len(provider.requests) == 2 + 3
    assert provider.requests[-1].keys() == {"model", "messages", "max_completion_tokens", "top_k"}


def test_a_custom_prompt_is_filled_in_literally_and_needs_no_sections(new_session, provider):
    provider.default = reply("They read files.")
    prompt = 'Return {"a":1} for {messages} after [CHAT_SUMMARY]'
    marks = assistant("It says {messages} and [CHAT_SUMMARY] and \\1.")
    session = new_session(user("Go."), marks, *rounds(12), custom_summary_prompt=prompt)
    assert summarize(session).status == "done"
    asked = provider.requests[0]["messages"][1]["content"]
    assert asked.startswith(f'Return {{"a":1}} for [2] assistant:\n{marks["content"]}')
    assert asked.endswith(" after None yet.")


def test_the_previous_summary_goes_before_the_material_if_the_prompt_has_no_place(
    new_session, provider
):
    session = new_session(
        user("Go."),
        *rounds(12),
        custom_summary_prompt="Sum up: [LATEST_MEMORIES]",
        memory_chunk_tokens=300,
    )
    summarize(session)
    assert provider.prompts[1].index("Reply 1.") < provider.prompts[1].index(filler(200, 5))


def test_secrets_are_redacted_on_the_way_out_and_on_the_way_back(new_session, provider):
    provider.default = reply(SECTIONS.format(f"Use {KEY}."))
    leak = [assistant(None, call("a")), result("a", f"OPENAI_API_KEY={KEY}\nport 8080")]
    session = new_session(user("Go."), *leak, *rounds(12), policy="threshold")
    assert summarize(session).status == "done"
    assert "OPENAI_API_KEY=[redacted]\nport 8080" in provider.prompts[0]
    assert KEY not in sent_text(session)


def test_only_the_endpoints_own_key_is_sent_and_none_is_logged(session, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    monkeypatch.setenv("OPENAI_ORG_ID", "for-another-service")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: for-another-service")
    provider.default = error(401, "Incorrect key: hunter-two")
    summarize(session)
    assert "for-another-service" not in str(provider.headers[0])
    assert "Authorization" not in provider.headers[0]

    monkeypatch.setenv("CTXGC_SUMMARIZER_API_KEY", "hunter-two")
    assert summarize(session).error.endswith("Incorrect key: [redacted]")
    assert provider.headers[1]["Authorization"] == "Bearer hunter-two"


def test_with_no_endpoint_an_openai_key_sends_nothing_anywhere(
    session, provider, settings, monkeypatch
):
    settings.SUMMARIZER_URL = ""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    summarize(session)
    assert (session.summary.source, provider.requests) == ("extractive", [])


def test_calls_stop_at_the_daily_cap(new_session, provider):
    Endpoint.objects.create(
        name="own", url=provider.url, model="local", input_price=1000, daily_cap=5
    )
    session = new_session(
        user("Go."),
        *rounds(30),
        endpoint="own",
        memory_chunk_tokens=300,
        trim_tokens_to_summarize=200,
    )
    assert "daily cap of $5 is reached" in summarize(session).error
    assert 0 < sum(call.cost for call in Call.objects.all()) <= 5
    Call.objects.update(time=timezone.now() - timedelta(days=1))
    summarize(session)
    assert session.summaries.count() == len(provider.requests) == 4


@pytest.mark.parametrize(("answer", "counts"), [(error(500, "Oops"), False), (HANG_UP, True)])
def test_a_call_with_no_answer_counts_towards_the_cap_and_an_error_does_not(
    session, provider, settings, answer, counts
):
    settings.SUMMARIZER_DAILY_CAP, provider.script = 0.0015, [answer]
    summarize(session)
    assert ("set aside" in work(session).error) == counts


def test_the_cap_allows_for_a_presets_longer_reply(new_session, provider, settings):
    settings.SUMMARIZER_DAILY_CAP = 0.005
    Preset.objects.create(name="long", parameters={"max_tokens": 16_000})
    assert "daily cap" in summarize(new_session(user("Go."), *rounds(12), preset="long")).error
    assert not provider.requests


@pytest.mark.parametrize(
    "variable", ["CTXGC_SECRET_KEY", "CTXGC_DATABASE_URL", "CTXGC_OIDC_CLIENT_SECRET", "COPIED_KEY"]
)
def test_a_stored_endpoint_is_not_sent_a_secret_of_ctxgcs_own(
    new_session, provider, settings, monkeypatch, variable
):
    monkeypatch.setenv(variable, settings.SECRET_KEY if variable == "COPIED_KEY" else "made-up")
    Endpoint.objects.create(name="own", url=provider.url, key_variable=variable)
    session = new_session(user("Go."), *rounds(12), endpoint="own")
    assert "ctxgc's own secrets" in summarize(session).error
    assert not provider.requests


def test_an_endpoint_that_does_not_exist_is_not_replaced_by_another(new_session, provider):
    session = new_session(user("Go."), *rounds(12), endpoint="gone")
    assert "no endpoint is named 'gone'" in summarize(session).error
    assert not provider.requests


def test_a_failed_rebuild_leaves_the_summary_in_place(session, provider):
    summarize(session)
    before, provider.default = sent(session), error(401, "Bad key")
    request_summary(session.id, OPERATOR, rebuild=True)
    add(session)
    assert work(session).status == "failed"
    assert (sent(session), session.summary.number) == (before, 1)
    assert session.parts.filter(coverage="summary").count() == 21
