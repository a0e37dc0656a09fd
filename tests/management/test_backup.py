import gzip
import io
import json
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.apps import apps
from django.db import connection
from django_celery_beat.models import PeriodicTask

from ctxgc.accounts.tokens import grant_session
from ctxgc.engine.values import State
from ctxgc.errors import BadInput
from ctxgc.models import Token, User
from ctxgc.models.schema import known_migrations
from ctxgc.ops.backup import (
    EXCLUDED_TABLES,
    BackupHeader,
    BackupReader,
    BackupTable,
    back_up,
    write_backup,
)
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, rounds, summarize, user
from tests.installation import Installation
from tests.processes import CTXGC, environment

ODD = {**user("A tulip at the café, a\x00b \ufdd0 half \ud83d\t\\N"), "z": 1e-7, "a": [None]}


@pytest.fixture
def session(new_session, new_token):
    save_policy("own", {"tool_max_depths": {"read_file": 4}, "low_water": 0.6})
    session = new_session(ODD, *rounds(10), policy="own", budget=1_500, keep_last_n_messages=2)
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4])
    edit_part(session.id, 7, "Edited.", OPERATOR)
    summarize(session)
    new_token()
    grant_session(Token.objects.get(), session)
    User.objects.create_user("vic", "a password")
    PeriodicTask.objects.filter(task="ctxgc.write_files").update(enabled=False)
    return session


@pytest.fixture
def backup(ctxgc, session, tmp_path):
    assert ctxgc("backup", tmp_path / "b.gz").err == "Backed up 1 session, 21 messages, 2 users.\n"
    return tmp_path / "b.gz"


def tables(content):
    read = BackupReader(io.BytesIO(content)).tables()
    return {t.name: [dict(zip(t.columns, row, strict=True)) for row in t.rows] for t in read}


def check_alike(installation, ctxgc, session, backup):
    installation.run("backup", "again.gz")
    assert tables((installation.folder / "again.gz").read_bytes()) == tables(backup.read_bytes())
    for command in (["context", session.id], ["export", session.id], ["search", "tulips", "cafe"]):
        assert installation.run(*command) == ctxgc(*command).out != ""


def test_a_backup_has_every_table_but_those_of_sign_ins_and_is_private(backup):
    models = apps.get_models(include_auto_created=True)
    stored = {model._meta.db_table for model in models}
    assert tables(backup.read_bytes()).keys() == stored - set(EXCLUDED_TABLES)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600


def test_a_file_is_not_overwritten_unasked(ctxgc, tmp_path):
    (path := tmp_path / "b.gz").write_text("mine")
    assert ctxgc("backup", path).err == f"ctxgc: {path} exists; add --replace to overwrite it\n"
    assert "is not a file" in ctxgc("backup", tmp_path, "--replace").err
    assert "No such file or directory" in ctxgc("backup", tmp_path / "no" / "b.gz").err
    assert (path.read_text(), list(tmp_path.iterdir())) == ("mine", [path])
    assert ctxgc("backup", path, "--replace").status == 0
    assert tables(path.read_bytes())["ctxgc_policy"]


def test_a_backup_is_of_one_moment_and_holds_no_writer_up(transactional_db, new_session):
    session = new_session(user("One."))

    def append():
        with closing(connection):
            add(session, user("Two."))

    class Interrupted(io.BytesIO):
        def write(self, data):
            if not self.tell():
                with ThreadPoolExecutor() as thread:
                    thread.submit(append).result(30)
            return super().write(data)

    back_up(file := Interrupted())
    stored = tables(file.getvalue())
    assert session.message_count == 2
    assert len(stored["ctxgc_message"]) == stored["ctxgc_session"][0]["message_count"] == 1


def test_a_restore_replaces_only_when_asked_and_all_or_nothing(ctxgc, session, backup, install):
    installation = install()
    installation.run("token", "create", "mine")
    assert "add --replace" in installation.attempt("restore", backup).stderr
    (cut := backup.with_name("cut.gz")).write_bytes(backup.read_bytes()[:-4])
    failed = installation.attempt("restore", cut, "--replace")
    assert (failed.returncode, failed.stderr) == (1, "ctxgc: the backup is damaged or cut short\n")
    assert installation.sql("SELECT name FROM ctxgc_token") == [("mine",)]

    installation.sql("INSERT INTO ctxgc_heartbeat VALUES ('w', '2100-01-01 00:00:00')")
    assert "stop it first" in installation.attempt("restore", backup, "--replace").stderr
    installation.sql("DELETE FROM ctxgc_heartbeat")
    assert installation.run("restore", backup, "--replace").startswith("Restored 1 session, 21")
    check_alike(installation, ctxgc, session, backup)


def test_everything_moves_from_sqlite_to_postgresql(postgresql, ctxgc, session, backup, empty):
    laptop = Installation(backup.parent / "laptop")
    laptop.run("restore", backup)
    check_alike(laptop, ctxgc, session, backup)
    with laptop:
        source = laptop.start("backup", "-").stdout
        destination = environment(empty.home, **empty.settings)
        subprocess.run([*CTXGC, "restore", "-"], stdin=source, env=destination, check=True)
    check_alike(empty, ctxgc, session, backup)
    # New rows get new ids.
    (empty.folder / "new.json").write_text(json.dumps([user("Go."), *rounds(10)]))
    empty.run("import", "new.json", "--budget", 1_500)
    assert "2 of 2 sessions are in order" in empty.run("doctor")


def test_a_backup_from_an_earlier_version_is_restored_and_migrated(db, empty, tmp_path):
    earlier = {(app, name) for app, name in known_migrations() if app != "ctxgc" or name < "0002"}
    columns = ["id", "name", "description", "settings"]
    with (tmp_path / "old.gz").open("wb") as file:
        write_backup(
            file,
            BackupHeader("then", earlier),
            [BackupTable("ctxgc_policy", columns, [[7, "old", "", {}]])],
        )
    restored = empty.attempt("restore", tmp_path / "old.gz")
    assert restored.returncode == 0, restored.stderr
    if connection.vendor != "sqlite":
        assert "Run `ctxgc migrate` next" in restored.stderr
        assert "run `ctxgc migrate`" in empty.attempt("policy", "list").stderr
        empty.run("backup", "before-the-upgrade.gz")
        empty.run("migrate")
        assert "another version" in empty.attempt("restore", tmp_path / "old.gz").stderr
    assert empty.run("policy", "list").split()[:2] == ["old", "tracing"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "not a file that `ctxgc backup` wrote"),
        (b"SQLite format 3", "not a file that `ctxgc backup` wrote"),
        (gzip.compress(b'{"messages": []}'), "not a file that `ctxgc backup` wrote"),
        (gzip.compress(b'{"ctxgc_backup": 2}'), "from a newer ctxgc"),
        (gzip.compress(b'{"ctxgc_backup": 1, "created": "", "migrations": [["a", "b"]]}'), "newer"),
    ],
    ids=["empty", "database", "export", "newer format", "newer tables"],
)
def test_what_cannot_be_restored_is_refused_at_once(ctxgc, tmp_path, content, said):
    (tmp_path / "b").write_bytes(content)
    assert said in ctxgc("restore", tmp_path / "b", "--replace").err


@pytest.mark.parametrize("lost", [1, 2, 4])
def test_a_backup_that_lacks_a_line_is_damaged(lost):
    write_backup(
        file := io.BytesIO(), BackupHeader("", set()), [BackupTable("t", ["id"], [[1], [2]])]
    )
    lines = gzip.decompress(file.getvalue()).splitlines(keepends=True)
    del lines[lost]
    with pytest.raises(BadInput, match="damaged"):
        tables(gzip.compress(b"".join(lines)))
