import re
from datetime import timedelta

import pytest
from django.utils import timezone

from ctxgc.accounts.tokens import create_token
from ctxgc.models import Exchange, Session, Token
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.work import run_job
from ctxgc.web.views.polling import read_change_marker
from tests.build import OPERATOR, assistant, call, filler, system, user
from tests.scripted import error, reply
from tests.web.pages import url, words


@pytest.fixture
def exchange(owner, small):
    token = create_token(owner, "bot", "agent")[0]
    Session.objects.filter(id=small.id).update(token=token)
    usual = {"token": token, "session": small, "status": 200}
    return lambda **fields: Exchange.objects.create(**usual | fields)


@pytest.mark.parametrize(
    ("status", "cause"),
    [(400, "X-Ctxgc-Budget"), (401, "provider’s key"), (403, "only read"), (404, "route is off")],
)
def test_connect_shows_a_refused_request_as_failed_until_one_works(
    console, ask, upstream, settings, status, cause
):
    def arrival():
        return words(console.get(f"/connect/arrival/?token={Token.objects.get().id}"))

    upstreams = settings.UPSTREAMS
    upstream.script = [error(401, "No.")] * (status == 401)
    settings.UPSTREAMS = dict.fromkeys(upstreams, "") if status == 404 else upstreams
    Token.objects.update(role="viewer" if status == 403 else "agent")
    assert ask(user("Hi"), Budget="x" if status == 400 else 9000).status_code == status
    assert f"failed with status {status}" in arrival()
    assert cause in arrival()
    assert "connected" not in arrival()

    settings.UPSTREAMS = upstreams
    Token.objects.update(role="agent")
    ask(user("Hi"))
    assert "is connected. A request came through" in arrival()


def test_the_budget_that_connect_names_for_a_session_that_cannot_fit_will_do(console, ask):
    history = system(filler(3_000)), user("Hi")
    ask(*history, Budget=1000, Session="a")
    said = words(console.get(f"/connect/arrival/?token={Token.objects.get().id}"))
    enough = re.search(r"a budget of ([\d,]+) would", said)[1].replace(",", "")
    ask(*history, assistant("ok"), user("More"), Budget=enough, Session="a")
    assert Session.objects.get().health == "ok"


def test_an_observed_session_says_what_would_have_been_saved(console, small, exchange):
    assert "Observe mode" not in words(console.get(url(small)))
    Session.objects.filter(id=small.id).update(observed=True, budget=None)
    assert "To collect sooner, set a budget" in words(console.get(url(small)))
    for history in (3000, 5000):
        exchange(observed=True, history_tokens=history, payload_tokens=1000)
    exchange(history_tokens=9000, payload_tokens=1000)
    exchange(observed=True, history_tokens=9000, payload_tokens=1000, status=502)
    said = words(console.get(url(small)))
    assert "nothing was removed" in said
    assert "saved 6,000 of 8,000 tokens (75%) over 2 requests" in said
    assert "Token bot" in said


def test_requests_show_what_was_sent_beside_what_was_reported(console, small, exchange):
    counts = {"history_tokens": 9000, "payload_tokens": 1900}
    cache = {"cache_read_tokens": 1500, "cache_write_tokens": 400}
    exchange(**counts, input_tokens=2000, output_tokens=7, retried=True, **cache)
    before = read_change_marker(small.id)
    exchange(**counts, status=429, fault="Sent uncollected: <x>")
    assert read_change_marker(small.id) != before
    said = words(console.get(url(small, "requests/")))
    assert "Retried after an overflow 9,000 1,900 2,000 1,500 75% · 400 written 7" in said
    assert "429 Fault Sent uncollected: <x> 9,000 9,000 1,900 if collected No usage" in said
    said = words(console.get(url(small)))
    assert "Proxy fault" in said
    assert "collected deeper" in said


def test_a_budget_that_an_overflow_lowered_can_be_lifted(console, small):
    Session.objects.filter(id=small.id).update(ceiling=2000)
    assert "held at 2,000 tokens" in words(console.get(url(small)))
    assert "held at" not in words(console.post(url(small, "budget/lift/"), follow=True))
    assert Session.objects.get(id=small.id).ceiling == 0


def test_recent_faults_need_attention_with_or_without_a_session(console, small, exchange):
    exchange(fault="Old", time=timezone.now() - timedelta(days=2))
    assert "In the last day" not in words(console.get("/"))
    exchange(fault="First")
    exchange(fault="Not JSON", session=None)
    assert "Proxy fault bot, with no session Small Not JSON" in words(console.get("/"))
    assert f'class="row-link" href="{url(small)}"' in console.get("/?health=proxy_fault").text


def test_raw_json_adds_the_providers_form_of_a_reply(console, small):
    small.messages.filter(number=3).update(reply={"annotations": ["theirs"]})
    assert "theirs" in console.get(url(small, "messages/3/raw/")).text
    assert "provider gave" not in console.get(url(small, "messages/2/raw/")).text


def test_a_compression_turn_with_no_endpoint_is_disabled_and_says_why(console, small):
    page = console.get(url(small, "summary/"))
    assert "/compress/" not in page.text
    assert "A compression turn needs a model" in words(page)
    assert console.post(url(small, "compress/")).status_code == 409
    assert 'name="compression_turn"' in console.get(url(small, "settings/")).text


def test_a_compression_turn_shows_beside_a_summary_and_in_the_log(console, collected, provider):
    request_summary(collected.id, OPERATOR)
    said = words(console.post(url(collected, "compress/"), follow=True))
    assert "Summary queued" in said
    assert "Compression turn queued" in said
    live = collected.parts.filter(fate="live", kind="tool_result").latest("number")
    choice = call("c", "set_part_pruning_state", part_ids=[live.number], new_state="PINNED")
    provider.script = [reply(None, "tool_calls", tool_calls=[choice])]
    job = collected.jobs.get(kind="compression")
    run_job(job.id)
    assert "Done Compression turn On request" in words(console.get(url(collected, "summary/")))
    assert "Compression turn" in words(console.get(url(collected, "log/")))
    for path in (f"job/{job.id}/change/", "job/", f"session/{collected.id}/change/"):
        assert console.get(f"/admin/ctxgc/{path}").status_code == 200


def test_a_failed_compression_turn_is_not_called_a_summary(console, small, provider):
    provider.script = [error(401, "Bad key")]
    console.post(url(small, "compress/"))
    run_job(small.jobs.get().id)
    said = words(console.get(url(small, "summary/")))
    assert "Compression turn failed" in said
    assert "Summary failed" not in said
    assert "Compression turn. Attempt 1" in words(console.get(url(small, "log/")))
