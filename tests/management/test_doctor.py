import os
import shutil
import socket
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import F
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from ctxgc.engine.values import Dialect, State
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.jobs.heartbeats import record_heartbeat
from ctxgc.models import Endpoint, Heartbeat, SearchEntry, Session, Upload
from ctxgc.search import search
from ctxgc.sessions.collect import collect
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.jobs import request_summary
from tests.build import OPERATOR, assistant, call, result, rounds, summarize, user
from tests.installation import Installation
from tests.processes import eventually

AN_HOUR_AGO = timezone.now() - timedelta(hours=1)


@pytest.fixture
def session(new_session):
    """Part 3 is a call, and part 4 its pinned result."""
    session = new_session(user("Fix it."), *rounds(8), budget=1_500, keep_last_n_messages=2)
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4])
    edit_part(session.id, 1, "Mend the tulip.", OPERATOR)
    summarize(session)
    return session


@pytest.fixture
def doctor(ctxgc, monkeypatch):
    """Runs it on a sound installation, and gives all that it has to say against it."""
    monkeypatch.setenv("CTXGC_SECRET_KEY", "k" * 50)
    record_heartbeat("here")

    def examine(*options):
        done = ctxgc("doctor", "--json", *options)
        findings = [finding for finding in done.json["findings"] if finding["level"] != "ok"]
        assert all(finding["advice"] for finding in findings)
        assert done.status == any(finding["level"] == "fault" for finding in findings)
        return "\n".join("{level} {check}: {text} → {advice}".format(**f) for f in findings)

    return examine


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@pytest.fixture
def service():
    """Answers any GET with its `status`, and keeps what it was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_response_only(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.asked, server.url = 200, [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def test_a_sound_installation_has_nothing_against_it(doctor, ctxgc, session):
    assert doctor() == ""
    assert "ok       data        1 of 1 sessions are in order\n" in ctxgc("doctor").out


def test_a_fault_is_printed_with_what_to_do_and_fails_the_command(doctor, ctxgc, session):
    Session.objects.update(history_tokens=1)
    done = ctxgc("doctor")
    assert f"fault    data        session {session.id}: its parts have" in done.out
    assert "→ Run `ctxgc doctor --repair`." in done.out
    assert (done.status, done.err) == (1, "ctxgc: 1 fault found\n")
    assert doctor("--quick") == ""


def _reorder(session):
    session.parts.filter(number=2).update(message=session.messages.get(number=4))


def _collect_the_call_of_a_pin(session):
    session.parts.filter(number=3).update(
        state="AUTO", fate="collected", reason="outranked", fate_run=1
    )


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda s: s.messages.filter(number=17).update(number=19), "messages 1 to 17, and has 17"),
        (lambda s: Session.objects.update(part_count=26), "parts 1 to 26, and has 25"),
        (lambda s: s.runs.filter(number=1).update(number=0), "should have runs 1 to"),
        (_reorder, "not in the order of their messages"),
        (lambda s: s.parts.filter(number=3).update(text="{"), "are not a JSON object"),
        (lambda s: sql("UPDATE ctxgc_part SET fields = '{'"), "it can't be read: JSONDecodeError"),
    ],
)
def test_damage_to_a_history_is_a_fault_that_repair_leaves_alone(doctor, session, damage, said):
    damage(session)
    assert said in doctor("--repair")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda s: Session.objects.update(history_tokens=7), "and its total 7"),
        (lambda s: s.messages.update(tokens=1), "its messages say 17"),
        (lambda s: SearchEntry.objects.filter(part__number=1).delete(), "search is out of step"),
        (lambda s: SearchEntry.objects.filter(part__number=1).update(text="rose"), "out of step"),
        (lambda s: SearchEntry.objects.filter(part__number=1).update(labels=""), "out of step"),
        (lambda s: SearchEntry.objects.filter(part=None).delete(), "search is out of step"),
    ],
)
def test_totals_and_search_are_repaired(doctor, session, damage, said):
    damage(session)
    assert said in doctor()
    assert doctor("--repair") == doctor() == ""
    assert search("tulip").hits[-1].session_id == session.id


def test_the_advice_on_a_lost_pin_brings_it_back(doctor, ctxgc, session):
    _collect_the_call_of_a_pin(session)
    found = doctor()
    assert "fault data: the payload lacks parts that a pin should keep: 3" in found
    ctxgc(*found.split("`")[1].split()[1:])
    assert doctor() == ""


def test_a_payload_over_budget_is_a_fault_unless_the_session_says_why(doctor, session):
    Session.objects.update(budget=600)
    assert "fault data: its payload has" in doctor()
    collect(session.id, OPERATOR)
    assert doctor() == ""
    undo(session.id, OPERATOR)
    assert doctor().startswith("warning data: its payload has")


_USE = {"type": "tool_use", "id": "a", "name": "ls", "input": {}}


@pytest.mark.parametrize(
    ("dialect", "messages", "rule"),
    [
        ("openai", [assistant("Hi.")], "it has no user message"),
        ("openai", [user("Go."), result("a", "")], "a result has no call"),
        ("openai", [user("Go."), assistant(None, call("a"))], "a call has no result"),
        ("openai", [user("Go."), *rounds(1), *rounds(1)], "a call has no id of its own"),
        ("anthropic", [user("Go."), assistant([_USE]), user("Well?")], "a call has no result"),
    ],
)
def test_a_payload_that_a_provider_would_reject_is_known(dialect, messages, rule):
    assert list(DIALECTS[Dialect(dialect)].broken_rules({"messages": messages})) == [rule]


def test_a_missing_index_or_trigger_is_found(doctor):
    sqlite = connection.vendor == "sqlite"
    sql("DROP TRIGGER ctxgc_words_insert" if sqlite else "DROP INDEX ctxgc_search")
    assert "fault storage: search lacks its" in doctor()


@pytest.mark.sqlite
@pytest.mark.parametrize("index", ["ctxgc_words", "ctxgc_trigrams"])
def test_an_emptied_index_is_found(doctor, session, index):
    sql(f"INSERT INTO {index}({index}) VALUES ('delete-all')")
    assert "the search index lacks some of its text" in doctor()


@pytest.mark.sqlite
def test_a_damaged_file_is_found(install):
    installation = install()
    installation.sql("INSERT INTO ctxgc_shelf (session_id) VALUES ('gone')")
    ((page,),) = installation.sql("SELECT rootpage FROM sqlite_master WHERE name = 'run_by_time'")
    assert (
        "ctxgc_shelf refers to rows that ctxgc_session lacks"
        in installation.attempt("doctor").stdout
    )
    for place, said in ((page - 1, "fault    storage"), (0, "file is not a database")):
        with (installation.home / "ctxgc.sqlite3").open("r+b") as file:
            file.seek(place * 4096)
            file.write(b"\xff" * 100)
        done = installation.attempt("doctor")
        assert (done.returncode, said in done.stdout) == (1, True)


def test_stuck_work_is_a_fault_and_a_failing_summary_a_warning(doctor, new_session, owner):
    session = new_session(user("Go."), *rounds(8))
    request_summary(session.id, OPERATOR)
    Upload.objects.create(owner=owner, name="a.json", size=1)
    assert doctor() == ""
    session.jobs.update(error="no reply")
    assert doctor().startswith("warning jobs: summary failing: no reply")
    session.jobs.update(not_before=F("not_before") - timedelta(hours=1))
    Upload.objects.update(created=AN_HOUR_AGO)
    found = doctor()
    assert "fault jobs: job stuck" in found
    assert "fault jobs: uploads that no worker has taken up: 1" in found


def test_a_worker_that_died_is_a_fault_and_one_that_was_stopped_is_not(doctor):
    Heartbeat.objects.update(seen=AN_HOUR_AGO)
    assert doctor().startswith("fault worker: the worker or the scheduler died")
    Heartbeat.objects.all().delete()
    assert doctor().startswith("warning worker: ctxgc is not running")


def test_a_missing_or_disabled_schedule_is_named(doctor, ctxgc):
    PeriodicTask.objects.filter(task="ctxgc.write_files").update(enabled=False)
    assert doctor().startswith("warning schedules: “Write summary.md and history.md” is disabled")
    PeriodicTask.objects.filter(task="ctxgc.write_files").delete()
    assert doctor().startswith("fault schedules: “Write summary.md and history.md” is missing")
    ctxgc("migrate")
    assert doctor() == ""


def test_a_broker_that_is_down_is_named_without_its_password(doctor, settings, closed_port):
    settings.REDIS_URL = f"redis://:hunter2hunter@127.0.0.1:{closed_port}/0"
    found = doctor()
    assert f"fault broker: Redis at redis://127.0.0.1:{closed_port}/0 fails" in found
    assert "hunter2" not in found


@pytest.mark.sqlite
def test_on_redis_a_missing_worker_is_told_from_a_missing_scheduler(redis, install):
    installation = install(CTXGC_REDIS_URL=redis.url)
    assert "no worker answers" in installation.attempt("doctor", "--quick").stdout
    installation.start_worker()
    eventually(lambda: installation.sql("SELECT 1 FROM ctxgc_heartbeat"))
    assert "ok       worker" in installation.run("doctor", "--quick")
    installation.sql("UPDATE ctxgc_heartbeat SET seen = '2020-01-01 00:00:00'")
    assert "Start `ctxgc beat`" in installation.attempt("doctor", "--quick").stdout


def test_settings_that_do_nothing_or_cannot_work_are_named(doctor, settings, monkeypatch, tmp_path):
    monkeypatch.setenv("CTXGC_REDIS_URI", "redis://127.0.0.1")
    monkeypatch.setenv("CTXGC_LOCAL_LLAMA_KEY", "for an endpoint")
    assert doctor().endswith(
        "CTXGC_REDIS_URI is set, and has no effect → Did you mean CTXGC_REDIS_URL?"
    )
    (tmp_path / "file").touch()
    settings.WORKING_DIR = tmp_path / "file" / "notes"
    assert f"fault settings: can't write in {settings.WORKING_DIR}" in doctor()
    usage = shutil.disk_usage(tmp_path)._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "warning settings: only 1 MB are free" in doctor()


def test_a_check_that_breaks_is_a_fault_and_the_others_go_on(doctor, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", None)
    Heartbeat.objects.all().delete()
    first, second = doctor().splitlines()
    assert first.startswith("fault settings: the check itself failed: TypeError")
    assert second.startswith("warning worker")


def test_a_database_from_a_newer_version_is_a_fault_that_ends_the_checks(doctor):
    MigrationRecorder(connection).record_applied("ctxgc", "9999_future")
    first, second = doctor().splitlines()
    assert first.startswith("fault migrations: the database was migrated by a newer ctxgc")
    assert second.startswith("warning the rest: not checked")


def test_postgresql_needs_a_shared_secret_and_a_writable_database(postgresql, doctor):
    del os.environ["CTXGC_SECRET_KEY"]
    assert "Give every process the same CTXGC_SECRET_KEY" in doctor()
    sql("SET TRANSACTION READ ONLY")
    assert "fault database: the database is read-only" in doctor()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("", "not applied"),
        ("TEMPLATE template0 LOCALE 'C'", "knows only English letters"),
        ("TEMPLATE template0 LOCALE 'C' ENCODING 'LATIN1'", "encoding is LATIN1"),
        (None, 'database "absent" does not exist'),
    ],
)
def test_a_database_that_is_not_ready_is_a_fault(postgresql, tmp_path, options, said):
    url = postgresql.url("absent") if options is None else postgresql.new_database(options)
    done = Installation(tmp_path, CTXGC_DATABASE_URL=url).attempt("doctor")
    assert (done.returncode, said in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("status", "said"),
    [(200, ""), (404, ""), (401, "refuses the key"), (503, "answers 503"), (301, "redirects")],
)
def test_the_summarizer_is_asked_for_its_models(
    doctor, service, settings, monkeypatch, status, said
):
    monkeypatch.setenv("CTXGC_SUMMARIZER_API_KEY", "the-key")
    settings.SUMMARIZER_URL, service.status = f"{service.url}/v1", status
    found = doctor()
    assert said in found if said else found == ""
    assert service.asked == [("/v1/models", "Bearer the-key")]


def test_an_upstream_may_want_its_callers_key_but_must_answer(
    doctor, service, settings, closed_port
):
    service.status = 401
    settings.UPSTREAMS = {"anthropic": service.url, "openai": f"http://127.0.0.1:{closed_port}"}
    (found,) = doctor().splitlines()
    assert found.startswith(
        f"fault endpoints: openai upstream at http://127.0.0.1:{closed_port} can't"
    )
    assert service.asked == [("/v1/models", None)]


def test_what_is_named_and_missing_is_a_fault(doctor, service, new_session):
    Endpoint.objects.create(name="local", url=service.url, key_variable="UNSET_KEY")
    save_policy("p", {"endpoint": "gone"})
    new_session(preset="lost")
    found = doctor()
    assert "policy p: no endpoint is named 'gone'" in found
    assert "its settings: no preset is named 'lost'" in found
    assert "UNSET_KEY is not set" in found
    assert service.asked == []
