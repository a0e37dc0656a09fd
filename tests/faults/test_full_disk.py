"""The database on a small file system of its own, which is then filled."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from django.db import OperationalError, connection
from psycopg.errors import DiskFull

from ctxgc.client import Client, Error
from ctxgc.imports import files
from ctxgc.imports.uploads import import_next_upload, queue_upload
from ctxgc.jobs.attempts import MAX_ATTEMPTS
from ctxgc.models import Session
from ctxgc.sessions.setup import Setup
from tests.build import chat, filler, user
from tests.faults.agents import PROXY, check_data
from tests.processes import CTXGC

MEGABYTES = 32


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory(prefix="ctxgc-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={MEGABYTES}m", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("only root can mount a small file system")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def cramped(disk, install, request):
    """An installation whose data folder and tables are on the disk."""
    installation = install()
    installation.home = Path(shutil.move(installation.home, disk))
    if connection.vendor == "postgresql":
        server, space = request.getfixturevalue("suite_server"), disk / "tables"
        name = installation.settings["CTXGC_DATABASE_URL"].rpartition("/")[2]
        space.mkdir()
        os.chown(space, server.folder.stat().st_uid, -1)
        server.sql(f"CREATE TABLESPACE small LOCATION '{space}'")
        server.sql(f"ALTER DATABASE {name} SET TABLESPACE small")
    yield installation
    installation.kill()
    if connection.vendor == "postgresql":
        server.sql(f"DROP DATABASE {name} WITH (FORCE)")
        server.sql("DROP TABLESPACE small")


def fill(ballast):
    with ballast.open("wb", buffering=0) as file, pytest.raises(OSError) as raised:  # noqa: PT011
        sum(file.write(bytes(2**20)) for _ in range(MEGABYTES + 1))
    assert raised.value.errno == errno.ENOSPC


def chats(folder):
    path = folder / "chat.json"
    path.write_text(json.dumps([user("Go."), *chat(100, 300)]))
    return path


def test_on_a_full_disk_writes_are_refused_reads_go_on_and_all_resumes_with_room(
    disk, cramped, upstream, fleet_at
):
    token = cramped.run("token", "create", "bot", "--role", "agent").strip()
    log = cramped.enter_context((cramped.folder / "log").open("a"))
    server = cramped.serve(CTXGC_OPENAI_UPSTREAM=upstream.url, stderr=log)
    fleet = fleet_at(server.url, token, writers=2, proxied=1)
    with fleet.working():
        pass
    cramped.sql("UPDATE ctxgc_token SET last_used = NULL")  # so that a read would note its use
    if connection.vendor == "sqlite":
        cramped.sql("PRAGMA wal_checkpoint(TRUNCATE)")  # or its log may have room to spare
    fill(disk / "ballast")

    large = [user(filler(2_000, seed)) for seed in range(20)]
    with Client(server.url, token, retry_for=0) as hasty, pytest.raises(Error) as raised:
        hasty.session(fleet.session.id).append(*large)
    assert (raised.value.status, str(raised.value)) == (503, "the disk is full; try again shortly")
    fleet.check()
    assert fleet.session.search("Result")
    asked = {"model": "m", "messages": [*fleet.proxied[0].history, *large]}
    assert fleet.http.post(PROXY, json=asked).status_code == 200
    assert upstream.requests[-1] == asked
    fleet.proxied[0].turn()
    refused = cramped.attempt("import", chats(cramped.folder))
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "the disk is full" in refused.stderr
    assert "Traceback" not in Path(log.name).read_text()

    (disk / "ballast").unlink()
    fleet.writer.append(*large)
    with fleet.working():
        pass
    assert fleet.session.summarize(120)
    fleet.check()
    assert "2 of 2 sessions are in order" in cramped.attempt("doctor").stdout


@pytest.mark.sqlite
def test_a_commit_that_is_cut_short_by_a_quota_leaves_nothing_behind(installation):
    limited = (
        "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000));"
        " os.execv(sys.argv[1], sys.argv[1:])"
    )
    program = [sys.executable, "-c", limited, *CTXGC]
    refused = installation.attempt("import", chats(installation.folder), program=program)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "disk is full or failing" in refused.stderr
    assert not Session.objects.exists()
    check_data()


def test_an_upload_waits_for_room_however_long_that_takes(owner, tmp_path, settings, monkeypatch):
    def no_room(*_):
        raise OperationalError from DiskFull()

    settings.DATA_FOLDER = tmp_path
    upload = queue_upload(owner, "chat.json", [json.dumps([user("Go.")]).encode()], Setup())
    with monkeypatch.context() as patch:
        patch.setattr(files, "catch_up", no_room)  # PostgreSQL can still update the lease
        for _ in range(MAX_ATTEMPTS + 1):
            import_next_upload()
    import_next_upload()
    upload.refresh_from_db()
    assert (upload.status, upload.added) == ("done", 1)
