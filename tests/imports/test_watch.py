import json
import os
from dataclasses import replace

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.imports.files import Imported, Importer, import_sources
from ctxgc.imports.watch import FileWatcher
from ctxgc.models import Session
from ctxgc.sessions.history import export_json
from tests.build import OPERATOR, assistant, user

CHAT = [user("Héllo"), assistant("Hi")]


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


class Watching:
    def __init__(self, owner, folder):
        self.path, self.watcher = folder / "log.jsonl", FileWatcher([folder])
        self.importer = Importer(owner, OPERATOR)

    def append(self, data):
        with self.path.open("ab") as log:
            log.write(data)
        return self.look()

    def look(self):
        """How many messages each conversation gained, or what went wrong where."""
        self.read = b""
        sources = (replace(s, chunks=map(self.note, s.chunks)) for s in self.watcher.changed())
        return [
            each.added if isinstance(each, Imported) else f"{each.where}: {each.reason}"
            for each in import_sources(sources, self.importer)
        ]

    def note(self, chunk):
        self.read += chunk
        return chunk


@pytest.fixture
def watching(owner, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    return Watching(owner, folder)


def test_only_the_lines_that_were_added_to_a_log_are_read(watching):
    watching.append(lines(*CHAT))
    for data in (lines(CHAT[0]), lines(CHAT[1])[:-1], b"\n" + lines(CHAT[0])):
        assert (watching.append(data), watching.read) == ([1], data)
    assert export_json(Session.objects.get(), Dialect.OPENAI)["messages"] == (CHAT * 3)[:5]


def test_half_a_line_waits_for_its_end(watching):
    data = lines(*CHAT)
    watching.append(data)
    half = data.index(b"\xa9")
    assert watching.append(data[:half]) == [0]
    assert (watching.append(data[half:]), watching.read) == ([2], data)


def test_of_a_conversation_on_each_line_only_the_new_one_is_imported(watching):
    line = lines({"messages": CHAT})
    for _ in range(3):
        assert (watching.append(line), watching.read) == ([2], line)
    watching.watcher = FileWatcher([watching.path])
    assert (watching.look(), Session.objects.count()) == ([0, 0, 0], 3)


def test_damaged_lines_are_named_by_their_place_in_the_file(watching):
    watching.append(lines(*CHAT))
    *faults, added = watching.append(b"oops\n[oops\n" + lines(CHAT[0]))
    assert ([fault.split(": ")[0][-6:] for fault in faults], added) == (["line 3", "line 4"], 1)


@pytest.mark.parametrize("text", ["", "Hu", "A longer reply"])
def test_a_file_that_was_rewritten_is_read_from_its_start(watching, text):
    watching.append(lines(*CHAT))
    watching.path.write_bytes(data := lines(CHAT[0], assistant(text or "?")))
    os.utime(watching.path, ns=(0, watching.path.stat().st_mtime_ns + 1))
    assert (watching.look(), watching.read) == ([2], data)


@pytest.mark.parametrize("write", [json.dumps, lambda chats: lines(*chats).decode()])
def test_a_file_that_stays_cut_off_says_so_and_may_still_go_on(watching, write):
    data = write([{"messages": CHAT}, {"messages": [user("Bye")]}]).encode()
    assert watching.append(data[:-9]) == [2]
    os.utime(watching.path, (0, 0))
    assert any("cut off" in str(each) for each in watching.look())
    assert watching.append(data[-9:]) == [0, 1]
