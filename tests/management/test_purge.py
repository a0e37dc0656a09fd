import io
import sys

import pytest

from ctxgc.jobs.heartbeats import record_heartbeat
from ctxgc.models import Purge, Session
from ctxgc.purge import disk
from tests.build import assistant, sent, sent_text, user
from tests.purge.scanning import SECRET


@pytest.fixture
def leaky(new_session):
    return new_session(user(f"Use {SECRET}."), assistant("Ok."), title="Leaky")


@pytest.fixture
def stdin(monkeypatch):
    def give(text, *, terminal=False):
        monkeypatch.setattr(sys, "stdin", stream := io.StringIO(text))
        stream.isatty = lambda: terminal

    return give


def test_a_string_comes_from_standard_input_and_is_never_printed(ctxgc, leaky, stdin):
    stdin(f"{SECRET}\n")
    tried = ctxgc("purge", "--string", "--dry-run")
    assert "part 1: 'Use [purged].'" in tried.out
    stdin(SECRET)
    assert "--yes" in ctxgc("purge", "--string").err
    assert SECRET in sent_text(leaky)
    stdin(SECRET)
    purged = ctxgc("purge", "--string", "--yes", "--note", "Leaked\x1b[2J")
    assert purged.out.endswith("is done: messages 1, parts 1.\n")
    listed = ctxgc("purge", "--list").out
    assert "command line\ta string, everywhere: 2 places\tLeaked [2J" in listed
    assert SECRET not in tried.out + purged.out + purged.err + listed + sent_text(leaky)


def test_at_a_terminal_it_asks_first(ctxgc, leaky, stdin, tmp_path):
    (path := tmp_path / "key.txt").write_text(SECRET)
    stdin("y\n", terminal=True)
    assert ctxgc("purge", leaky.id, "--string-file", path).status == 1
    assert not Purge.objects.exists()
    stdin("purge\n", terminal=True)
    assert ctxgc("purge", leaky.id, "--string-file", path).status == 0
    assert SECRET not in sent_text(leaky)


def test_parts_and_sessions(ctxgc, leaky):
    ctxgc("purge", leaky.id, "--parts", 2, "--yes")
    assert sent(leaky)[1] == assistant("[purged]")
    assert "messages 2" in ctxgc("purge", leaky.id, "--dry-run").out
    ctxgc("purge", leaky.id, "--yes")
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    "arguments",
    [[], ["--string", SECRET], ["--expired"], ["--compact", "--dry-run"], ["--lift", 7]],
)
def test_a_mistake_purges_nothing(ctxgc, leaky, arguments):
    refused = ctxgc("purge", *arguments, "--yes")
    assert (refused.status, refused.err.count("\n"), Purge.objects.count()) == (1, 1, 0)
    assert SECRET not in refused.err


def test_it_says_when_a_rewrite_is_left_to_the_worker_and_can_do_that_now(
    transactional_db, ctxgc, leaky, stdin, monkeypatch
):
    monkeypatch.setattr(disk, "MAX_VACUUM_BYTES", 0)
    record_heartbeat("worker")
    stdin(SECRET)
    asked = ctxgc("purge", "--string", "--yes")
    assert (asked.status, "--compact" in asked.err) == (0, True)
    assert "Sessions changed: 1." in asked.out
    assert "waits for the database to be rewritten" in asked.out
    ctxgc("purge", "--compact")
    assert Purge.objects.get().status == "done"
