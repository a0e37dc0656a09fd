from datetime import timedelta

import httpx2
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from ctxgc.jobs.heartbeats import record_heartbeat
from tests.build import rounds, system, user


def samples(text):
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_give_what_is_stored_and_what_needs_attention(client, new_session, new_token):
    new_session(system("word " * 500), user("Hi"), budget=100)
    collected = new_session(user("Fix it."), *rounds(20), budget=2_000)
    collected.jobs.update(not_before=timezone.now() - timedelta(seconds=90))
    headers = {"Authorization": f"Bearer {new_token('viewer')}"}
    found = samples(client.get("/metrics", headers=headers).text)
    assert found["ctxgc_worker_up",] == 0
    assert (found["ctxgc_sessions",], found["ctxgc_messages",]) == (2, 43)
    assert found["ctxgc_sessions_in_trouble", "cannot_fit"] == 1
    assert found["ctxgc_sessions_in_trouble", "over_budget"] == 0
    assert found["ctxgc_tokens", "reclaimed"] >= collected.reclaimed_tokens > 0
    assert found["ctxgc_jobs", "queued"] >= 1
    assert found["ctxgc_job_wait_seconds",] >= 90
    record_heartbeat("one")
    assert samples(client.get("/metrics", headers=headers).text)["ctxgc_worker_up",] == 1


def test_requests_are_counted_by_area_and_status_and_never_by_path(server, new_token):
    headers = {"Authorization": f"Bearer {new_token('viewer')}"}
    key = ("ctxgc_request_duration_seconds_count", "404", "api")
    with httpx2.Client(base_url=server, headers=headers) as http:
        before = samples(http.get("/metrics").text).get(key, 0)
        for path in ("/api/v1/sessions/snosuchid", "/api/v1/made-up", "/made-up"):
            http.get(path)
        text = http.get("/metrics").text
    assert samples(text)[key] == before + 2
    assert "made-up" not in text
