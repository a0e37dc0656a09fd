from django.db import OperationalError, connection

from ctxgc.jobs.heartbeats import record_heartbeat


def test_is_healthy_without_sign_in_once_a_worker_is_up(client, db):
    record_heartbeat("worker")
    response = client.get("/healthz")
    assert (response.status_code, response.json()) == (200, {"ok": True, "down": []})


def test_names_a_missing_worker(client, db):
    response = client.get("/healthz")
    assert (response.status_code, response.json()["down"]) == (503, ["worker"])


def test_names_a_database_that_does_not_answer(client, db):
    def fail(*_):
        raise OperationalError("unable to open database file")

    with connection.execute_wrapper(fail):
        response = client.get("/healthz")
    assert (response.status_code, response.json()["down"]) == (503, ["database"])
