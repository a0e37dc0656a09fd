"""What each release stored opens whole: its database on SQLite, or its backup on PostgreSQL."""

import gzip
import json
from pathlib import Path

import pytest

from tests.released.write import SECRET_KEY, history

FIRST = Path(__file__).parent / "0.1.0"
RELEASES = sorted({FIRST, *(file.parent for file in FIRST.parent.glob("*/expected.json.gz"))})


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    return json.loads(gzip.decompress((release / "expected.json.gz").read_bytes()))


@pytest.fixture
def opened(db, empty, release, settings):
    empty.settings["CTXGC_SECRET_KEY"] = SECRET_KEY
    if settings.TEST_DATABASE == "sqlite":
        database = gzip.decompress((release / "ctxgc.sqlite3.gz").read_bytes())
        (empty.home / "ctxgc.sqlite3").write_bytes(database)
    else:
        empty.run("restore", release / "backup.gz")
        empty.run("migrate")
    return empty


def test_it_gives_the_same_payload_and_histories_and_can_be_written_to(opened, expected):
    for command, output in expected["outputs"]:
        assert json.loads(opened.run(*command)) == output
    assert expected["session"] in opened.run("search", "INV-20931")
    assert "trigger_messages = 41\n" in opened.run("policy", "export", "restart")
    # A file that it imported and then purged is still recognised.
    (opened.folder / "run.json").write_text(json.dumps({"messages": list(history())}))
    (imported,) = json.loads(opened.run("import", "run.json", "--json"))["sessions"]
    assert (imported["id"], imported["added"]) == (expected["session"], 0)
    opened.run("undo", expected["session"])
    assert "2 of 2 sessions are in order" in opened.attempt("doctor").stdout


@pytest.mark.sqlite
def test_its_archive_gives_the_same_payload(installation, release, expected):
    installation.run("import", release / "archive.json.gz")
    command, payload = expected["outputs"][0]
    assert json.loads(installation.run(*command)) == payload


@pytest.mark.sqlite
def test_a_limit_that_the_first_release_learnt_is_dropped(db, empty):
    database = gzip.decompress((FIRST / "ctxgc.sqlite3.gz").read_bytes())
    (empty.home / "ctxgc.sqlite3").write_bytes(database)
    empty.sql("UPDATE ctxgc_session SET ceiling = 735")
    empty.run("migrate")
    assert empty.sql("SELECT DISTINCT ceiling FROM ctxgc_session") == [(0,)]


def test_what_the_first_release_stored_moves_into_the_default_project(db, empty, settings):
    if settings.TEST_DATABASE == "sqlite":
        database = gzip.decompress((FIRST / "ctxgc.sqlite3.gz").read_bytes())
        (empty.home / "ctxgc.sqlite3").write_bytes(database)
    else:
        empty.run("restore", FIRST / "backup.gz")
    for role in ("operator", "viewer"):
        empty.sql(
            "INSERT INTO ctxgc_user (username, role, password, is_active, date_joined)"
            f" SELECT '{role}', '{role}', '', is_active, date_joined FROM ctxgc_user LIMIT 1"
        )
    empty.run("migrate")
    assert empty.sql(
        "SELECT username, is_admin, project_id, role FROM ctxgc_user"
        " LEFT JOIN ctxgc_membership ON user_id = ctxgc_user.id ORDER BY username"
    ) == [
        ("admin", True, None, None),
        ("operator", False, "default", "operator"),
        ("viewer", False, "default", "viewer"),
    ]
    projects = "SELECT project_id FROM ctxgc_session UNION SELECT project_id FROM ctxgc_token"
    assert empty.sql(projects) == [("default",)]
