import gzip
import io
import json
import sys
import tarfile
import time
import zipfile

import pytest

from ctxgc.formats import sources
from ctxgc.formats.watch import BYTES_PER_REST, Watch
from ctxgc.models import Session
from tests.build import assistant, user

LINES = "".join(json.dumps(m) + "\n" for m in (user("Hi"), assistant("Hello"))).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(*names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for member in map(tarfile.TarInfo, names):
            member.size = len(LINES * 2)
            archive.addfile(member, io.BytesIO(LINES * 2))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        gzip.compress(LINES),
        zipped({"../../log.jsonl": LINES, "user.json": b"{}", "photo.png": b"x"}),
        zipped({"inner.zip": zipped({"log.jsonl.gz": gzip.compress(LINES)})}),
        zipped({".codex/log.jsonl": LINES, ".codex/.old.jsonl": LINES, "__MACOSX/._a": b"x"}),
    ],
    ids=["plain", "gzip", "zip", "nested", "hidden folder"],
)
@pytest.mark.parametrize("piped", [False, True])
def test_a_packed_file_imports_like_a_plain_one(ctxgc, tmp_path, monkeypatch, data, piped):
    (path := tmp_path / "log").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    result = ctxgc("import", "-" if piped else path, "--json")
    assert (result.status, [s["added"] for s in result.json["sessions"]]) == (0, [2])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped({"a.json": b" " * 3_000_000}), "unpacks to over 500 times"),
        (gzip.compress(b" " * 3_000_000), "unpacks to over 500 times"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(LINES)))), "nested more than 3"),
        (zipped({"a.json": LINES})[:-30], "damaged or cut off"),
        (zipped({"a.png": b"x"}), "holds no JSON"),
        (gzip.compress(tarred("a.jsonl", "b.jsonl")), "a tar archive; unpack it"),
    ],
    ids=range(6),
)
def test_a_bad_archive_is_refused_in_one_line(ctxgc, tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(sources, "LEAST_ALLOWANCE", 1_000)
    (path := tmp_path / "log").write_bytes(data)
    result = ctxgc("import", path)
    assert (result.status, result.err.count("\n"), Session.objects.count()) == (1, 1, 0)
    assert cause in result.err


def test_watching_follows_a_file_as_it_is_written(ctxgc, tmp_path, monkeypatch):
    (folder := tmp_path / "logs").mkdir()
    writes = [LINES[:10], LINES[:-9], LINES, LINES]

    def write_more(_):
        if not writes:
            raise KeyboardInterrupt
        (folder / "log.jsonl").write_bytes(writes.pop(0))

    monkeypatch.setattr(time, "sleep", write_more)
    result = ctxgc("import", "--watch", folder)
    assert (result.out.count("1 messages added"), result.err.count("\n")) == (2, 1)
    assert Session.objects.get().message_count == 2


def test_a_large_watched_file_rests_between_readings_and_a_small_one_does_not(
    tmp_path, monkeypatch
):
    watch = Watch([tmp_path])
    (tmp_path / "large.jsonl").write_bytes(b"\n" * 3 * BYTES_PER_REST)

    def changed_at(second):
        monkeypatch.setattr(time, "monotonic", lambda: second)
        for name in ("large.jsonl", "small.jsonl"):
            with (tmp_path / name).open("ab") as log:
                log.write(LINES)
        return [path.stem for _, path in watch.changed()]

    assert list(map(changed_at, (0, 2, 3))) == [["large", "small"], ["small"], ["large", "small"]]


def test_a_partly_read_file_is_a_success_and_an_unread_one_is_not(ctxgc, tmp_path):
    (partly := tmp_path / "a.jsonl").write_bytes(LINES + b"{oops\n" + LINES)
    (unread := tmp_path / "b.jsonl").write_bytes(b"{oops")
    result = ctxgc("import", partly, "--json")
    assert (result.status, len(result.json["skipped"])) == (0, 1)
    assert ctxgc("import", partly, unread).status == 1
