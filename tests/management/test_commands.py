import json

import pytest

from ctxgc.models import Session
from ctxgc.summaries.queries import active_job
from tests.build import add, sent, work
from tests.providers import check_anthropic, check_openai, openai_tokens


@pytest.fixture
def imported(ctxgc, recording):
    return ctxgc("import", recording, "--budget", 3000, "--json").json["sessions"][0]["id"]


def test_import_collects_at_once_and_export_equals_the_file(ctxgc, recording, imported):
    assert ctxgc("export", imported).json == json.loads(recording.read_text())
    payload = ctxgc("context", imported).json
    check_openai(payload)
    assert openai_tokens(payload) <= 3000
    check_anthropic(ctxgc("context", imported, "--format", "anthropic").json)


def test_import_reports_a_bad_file_in_one_line_and_takes_the_rest(ctxgc, recording):
    bad = recording.with_name("bad.json")
    bad.write_text('{"messages": [{"role": 7}]}')
    result = ctxgc("import", recording.parent, "--json")
    (session,), (skipped,) = result.json["sessions"], result.json["skipped"]
    assert session == {"id": Session.objects.get().id, "title": "run", "added": 62}
    assert skipped["where"] == f"{bad}, message 1"
    assert result.status == 1
    assert result.err == f"{skipped['where']}: {skipped['reason']} (not imported)\n"


def test_a_pin_brings_a_part_back_and_undo_takes_it_out_again(ctxgc, recording, imported):
    first_result = json.loads(recording.read_text())["messages"][3]
    assert first_result not in ctxgc("context", imported).json["messages"]
    assert "brought back" in ctxgc("state", imported, "PINNED", "--messages", 4).out
    assert first_result in ctxgc("context", imported).json["messages"]
    assert ctxgc("undo", imported).out.startswith("Undid run 2.")
    assert first_result not in ctxgc("context", imported).json["messages"]


def test_a_dry_run_lists_the_changes_and_stores_nothing(ctxgc, imported):
    before = Session.objects.values().get()
    assert "outranked" in ctxgc("collect", imported, "--budget", 2000, "--dry-run").out
    assert Session.objects.values().get() == before
    assert ctxgc("collect", imported, "--budget", "2k").out.startswith("Run 2:")
    assert Session.objects.get().budget == 2000


@pytest.mark.parametrize("policy", ["tracing", "threshold", "rolling", "restart"])
def test_replay_stores_nothing_and_gives_the_payloads_that_a_live_session_would(
    ctxgc, recording, new_session, policy
):
    lines = ctxgc(
        "replay", recording, "--policy", policy, "--budget", 3000, "--payloads", "-"
    ).out.splitlines()
    assert not Session.objects.exists()
    history, session = (
        json.loads(recording.read_text())["messages"],
        new_session(budget=3000, policy=policy),
    )
    assert len(lines) == 30
    for turn, line in enumerate(lines):
        add(session, *history[2 * turn : 2 * turn + 2])
        if active_job(session):
            work(session)
        assert json.loads(line) == {"messages": sent(session)}
    assert session.run_count > 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["context", "nope"], "no session has the id 'nope'"),
        (["import", "missing.json"], "missing.json: no such file or directory"),
        (
            ["import", "x.json", "--policy", "best"],
            "no policy is named 'best'; choose from tracing",
        ),
        (["import", "x.json", "--budget", "lots"], "'lots' is not a budget"),
        (["collect", "SESSION", "--budget", "0"], "must be between 1 and"),
        (["state", "SESSION", "PINNED"], "name at least one message or part"),
        (["state", "SESSION", "PINNED", "--messages", "99"], "no message 99"),
        (["state", "SESSION", "KEPT", "--parts", "1"], "invalid choice: 'KEPT'"),
        (["replay", "missing.json"], "missing.json: no such file"),
        (["frobnicate"], "no command is named 'frobnicate'"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(ctxgc, imported, arguments, cause):
    result = ctxgc(*(imported if argument == "SESSION" else argument for argument in arguments))
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err
