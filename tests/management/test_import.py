import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import time
import zipfile

import pytest

from ctxgc.formats import packing, sources
from ctxgc.imports.watch import BYTES_PER_COOLDOWN_SECOND, FileWatcher
from ctxgc.models import Session
from tests.build import assistant, user

LINES = "".join(json.dumps(m) + "\n" for m in (user("Hi"), assistant("Hello"))).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    """A member with a string for its content is a link to that path."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


TAR = tarred({"./._.a": b"x", "./.a/log.jsonl": LINES, "./.a/b.json": "log.jsonl", ".a/c": b"x"})


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        gzip.compress(LINES),
        zipped({"../../log.jsonl": LINES, "user.json": b"{}", "photo.png": b"x"}),
        zipped({"inner.zip": zipped({"log.jsonl.gz": gzip.compress(LINES)})}),
        zipped({".codex/log.jsonl": LINES, ".codex/.old.jsonl": LINES, "__MACOSX/._a": b"x"}),
        *(pack(TAR) for pack in (bytes, gzip.compress, bz2.compress, lzma.compress)),
        packing.zstd.compress(LINES),
        zipped({"a.tgz": gzip.compress(tarred({"log.jsonl.gz": gzip.compress(LINES)}))}),
    ],
    ids=["plain", "gzip", "zip", "nested", "hidden", "tar", "tgz", "tbz2", "txz", "zst", "mixed"],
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
        (zipped({"a.json": LINES})[:-30], "the zip file is cut off"),
        (zipped({"a.json": LINES}).replace(b"PK\x01\x02", b"none"), "damaged or cut off"),
        (zipped({"a.png": b"x"}), "holds no JSON"),
        (tarred({"a.png": b"x"}), "holds no JSON"),
        (bz2.compress(tarred({"a.json": LINES, "b": bytes(3_000_000)})), "to over 500 times"),
        (tarred(dict.fromkeys(["a.json", "b.json", "c.json"], LINES)), "limit of 2 files"),
        (b"x" + TAR[1:], "damaged"),
        (tarred({"a" * 2**20 + ".json": LINES}), "damaged"),
        (bz2.compress(LINES)[:10] + LINES, "damaged"),
    ],
    ids=range(12),
)
def test_a_bad_archive_is_refused_in_one_line(ctxgc, tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(sources, "MIN_UNPACK_LIMIT", 1_000)
    monkeypatch.setattr(packing, "MAX_MEMBERS", 2)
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
    watch = FileWatcher([tmp_path])
    (tmp_path / "large.jsonl").write_bytes(b"\n" * 3 * BYTES_PER_COOLDOWN_SECOND)

    def changed_at(second):
        monkeypatch.setattr(time, "monotonic", lambda: second)
        for name in ("large.jsonl", "small.jsonl"):
            with (tmp_path / name).open("ab") as log:
                log.write(LINES)
        return [source.file.name.removesuffix(".jsonl") for source in watch.changed()]

    assert list(map(changed_at, (0, 2, 3))) == [["large", "small"], ["small"], ["large", "small"]]


def test_a_file_with_a_damaged_line_is_a_success_and_an_unread_one_is_not(ctxgc, tmp_path):
    (partly := tmp_path / "a.jsonl").write_bytes(LINES + b"{oops\n" + LINES)
    (unread := tmp_path / "b.jsonl").write_bytes(b"{oops")
    result = ctxgc("import", partly, "--json")
    assert (result.status, len(result.json["skipped"])) == (0, 1)
    assert ctxgc("import", partly, unread).status == 1


CHATS = [{"messages": [user(f"Question {n}"), assistant("Héllo")]} for n in range(20)]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(CHATS).encode(),
        json.dumps(CHATS, indent=1).encode(),
        json.dumps({"version": 2, "tags": ["a"], "conversations": CHATS}, indent=1).encode(),
        "\n".join(map(json.dumps, CHATS)).encode(),
        "\n".join(json.dumps(chat, indent=1) for chat in CHATS).encode(),
        gzip.compress(json.dumps(CHATS).encode(), compresslevel=0),
        tarred({"a.json": json.dumps(CHATS).encode()}),
        gzip.compress(tarred({"a.json": json.dumps(CHATS).encode()}), compresslevel=0),
    ],
    ids=["list", "indented list", "object", "lines", "joined files", "gzip", "tar", "tgz"],
)
def test_a_file_that_is_cut_off_keeps_what_was_read_and_fails(ctxgc, tmp_path, data):
    (path := tmp_path / "log").write_bytes(data[: data.index(b"Question 5")])
    result = ctxgc("import", path, "--json")
    assert (result.status, len(result.json["sessions"]), Session.objects.count()) == (1, 5, 5)
    assert "cut off (partly read)" in result.err


@pytest.mark.parametrize("length", [1024, 1100])
def test_a_tar_archive_that_is_cut_off_between_files_says_so(ctxgc, tmp_path, length):
    (path := tmp_path / "log").write_bytes(tarred({"a.json": LINES, "b.json": LINES})[:length])
    result = ctxgc("import", path)
    assert (result.status, Session.objects.count()) == (1, 1)
    assert "cut off (partly read)" in result.err


def test_a_compressed_tar_archive_counts_once_towards_the_limit(ctxgc, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 150_000)
    (path := tmp_path / "log").write_bytes(gzip.compress(tarred({"a.json": LINES.ljust(100_000)})))
    assert ctxgc("import", path).status == 0


def test_lines_that_end_in_half_a_character_are_cut_off_too(ctxgc, tmp_path):
    (path := tmp_path / "log").write_bytes((LINES * 2).decode().encode("utf-16")[:-5])
    assert (ctxgc("import", path).status, Session.objects.get().message_count) == (1, 3)


def test_options_change_a_session_that_is_here_already_and_say_so(ctxgc, tmp_path):
    (path := tmp_path / "log.jsonl").write_bytes(LINES)
    told = ["settings were changed" in ctxgc("import", path, "--budget", n).err for n in "889"]
    assert (told, Session.objects.get().budget) == ([False, False, True], 9)


def test_watching_leaves_the_budget_that_someone_has_set_since(ctxgc, tmp_path, monkeypatch):
    (path := tmp_path / "log.jsonl").write_bytes(LINES)

    def change(_):
        if Session.objects.get().message_count == 4:
            raise KeyboardInterrupt
        Session.objects.update(budget=5000)
        path.write_bytes(LINES * 2)

    monkeypatch.setattr(time, "sleep", change)
    ctxgc("import", "--watch", path, "--budget", "9000")
    assert Session.objects.get().budget == 5000
