import json
import tracemalloc

import pytest

from ctxgc.formats import jsonstream
from ctxgc.formats.files import decode
from ctxgc.formats.jsonstream import JsonStream
from ctxgc.formats.values import FileRecord

VALUES = [{"a": "é\u2028\x00\ud83d", "b": [True, None, -1.5e10]}, {"c": "😀" * 9}, {"d": 12345}]


def read(data, size=2**20, **options):
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    found = JsonStream(decode(chunks)).records(**options)
    return [f.value if isinstance(f, FileRecord) else f"{f.place}: {f.reason}" for f in found]


@pytest.mark.parametrize("size", range(4, 12))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_values_are_the_same_wherever_the_chunks_end(monkeypatch, size, encoding, escaped):
    monkeypatch.setattr(jsonstream, "LOOKAHEAD_CHARS", 1)
    lines = "\n".join(json.dumps(value, ensure_ascii=escaped) for value in VALUES)
    for text in (lines, json.dumps(VALUES, ensure_ascii=escaped, indent=1)):
        assert read(text.encode(encoding, "surrogatepass"), size) == VALUES


@pytest.mark.parametrize("damage", [b'{"a": "cut', b'{"a":', b"oops", b'{"a": "\xc3\xa9\xff"}'])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_damaged_line_costs_only_itself(damage, at):
    lines = [b'{"n": 1}', b'{"n": 2}']
    lines.insert(at, damage)
    found = read(b"\n".join(lines))
    assert found.pop(at).startswith(f"line {at + 1}")
    assert found == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("half", [b'{"n": "\xc3', b'{"n": tr', b'{"n"'])
def test_half_a_last_line_is_no_fault_in_a_file_that_is_growing(half):
    assert read(b'{"n": 1}\n' + half, growing=True) == [{"n": 1}]


def test_a_list_that_is_cut_off_keeps_what_came_before():
    assert read(b'[{"n": 1},\n{"n": "x') == [{"n": 1}, "line 2, column 7: the JSON is cut off"]


def test_a_fence_and_a_comment_are_passed_over():
    assert read(b'```json\n// my log\n{"n": 1}\n```\n') == [{"n": 1}]


def test_each_line_may_be_a_list():
    assert read(b"[1, 2]\n[3]\n") == [[1, 2], [3]]


def test_a_long_list_is_not_held_whole(monkeypatch):
    monkeypatch.setattr(jsonstream, "LOOKAHEAD_CHARS", 1_000)
    item = json.dumps({"text": "x" * 10_000}) + ","
    tracemalloc.start()
    count = sum(1 for _ in JsonStream(iter(["[", *[item] * 2_000, "1]"])).records())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 1_000_000) == (2_001, True)


def test_a_record_over_the_limit_is_named_as_such(monkeypatch):
    monkeypatch.setattr(jsonstream, "LOOKAHEAD_CHARS", 1)
    monkeypatch.setattr(jsonstream, "MAX_TEXT_BYTES", 100)
    first, fault = read(b'{"n": 1}\n{"n": "' + b"x" * 500 + b'"}\n', size=16)
    assert first == {"n": 1}
    assert fault.startswith("line 2: a record is larger than the limit")
