"""Gives search entries their labels, and makes the search indexes again with them."""

import hashlib
from collections.abc import Iterator
from typing import Any

from django.db import migrations, models

_SQLITE_INDEXES = {
    "ctxgc_words": "tokenize='porter unicode61 remove_diacritics 2'",
    "ctxgc_trigrams": "tokenize='trigram', detail=none",
}
# FTS5 merges a bounded number of pages at a time, so small pages make short steps. But once a level
# has `crisismerge` segments it merges them all at once, which holds the lock for as long as it takes.
_MERGING = {"crisismerge": 500, "pgsz": 1_000, "automerge": 8}
_EVENTS = ("insert", "delete", "update")

_LABELS_OF_PART = """SELECT known.labels FROM ctxgc_part part
    JOIN ctxgc_message message ON message.id = part.message_id
    JOIN known_labels known
        ON known.role = message.role AND known.kind = part.kind AND known.tool = part.tool
    WHERE part.id = part_id"""


def _label(name: str, value: str = "") -> str:
    """As `search/labels.py` made it at this time."""
    digest = hashlib.sha256(f"{name} {value}".encode()).digest()
    return "".join(chr(0xE000 + int.from_bytes(digest[n : n + 2]) % 4096) for n in (0, 2, 4))


def _sqlite(labels: str) -> Iterator[str]:
    yield f"UPDATE ctxgc_passage SET labels = {labels}"
    for name, options in _SQLITE_INDEXES.items():
        yield f"CREATE VIRTUAL TABLE {name} USING fts5(text, labels, content=ctxgc_passage, content_rowid=id, columnsize=0, {options})"
        for option, value in _MERGING.items():
            yield f"INSERT INTO {name}({name}, rank) VALUES ('{option}', {value})"
        yield f"INSERT INTO {name}({name}) VALUES ('rebuild')"
        add = f"INSERT INTO {name}(rowid, text, labels) VALUES (new.id, new.text, new.labels);"
        drop = f"INSERT INTO {name}({name}, rowid, text, labels) VALUES ('delete', old.id, old.text, old.labels);"
        for event, steps in zip(_EVENTS, (add, drop, drop + add), strict=True):
            yield f"CREATE TRIGGER {name}_{event} AFTER {event} ON ctxgc_passage BEGIN {steps} END"


def _postgresql(labels: str) -> Iterator[str]:
    # A match is checked against its row, which is far quicker if the row is whole and uncompressed.
    yield "ALTER TABLE ctxgc_passage SET (toast_tuple_target = 8160)"
    # Unlike an UPDATE, this keeps the rows in their order and leaves no old ones behind.
    yield f"CREATE FUNCTION pg_temp.labels_of(part_id bigint) RETURNS text LANGUAGE sql AS $$ SELECT {labels} $$"
    yield "ALTER TABLE ctxgc_passage ALTER labels TYPE text USING pg_temp.labels_of(part_id)"
    yield "DROP FUNCTION pg_temp.labels_of"
    # In one index, a rare condition lets the scan skip through a common one. The writer that
    # fills the pending list has to empty it, so that is a quarter of its usual size.
    yield """CREATE INDEX ctxgc_search ON ctxgc_passage USING gin (words, upper(text) gin_trgm_ops,
    ctxgc_symbols(text) COLLATE "C", string_to_array(labels, ' ') COLLATE "C")
    WITH (gin_pending_list_limit = 1024)"""
    # Statistics would keep samples of the text.
    yield "ALTER INDEX ctxgc_search ALTER COLUMN 3 SET STATISTICS 0"
    yield "ANALYZE ctxgc_passage"


def drop_indexes(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP INDEX IF EXISTS ctxgc_words, ctxgc_trigrams, ctxgc_symbols")
        return
    for name in _SQLITE_INDEXES:
        for event in _EVENTS:
            editor.execute(f"DROP TRIGGER IF EXISTS {name}_{event}")
        editor.execute(f"DROP TABLE IF EXISTS {name}")


def label_and_index(apps: Any, editor: Any) -> None:
    parts = apps.get_model("ctxgc", "Part").objects
    stored = parts.model._meta.get_field("tool").get_prep_value
    editor.execute("CREATE TEMP TABLE known_labels (tool text, role text, kind text, labels text)")
    for role, kind, tool in parts.values_list("message__role", "kind", "tool").distinct():
        values = {"role": role, "kind": kind, "tool": tool}
        labels = " ".join(_label(name, value) for name, value in values.items() if value)
        row = [stored(tool), role, kind, labels]
        editor.execute("INSERT INTO known_labels VALUES (%s, %s, %s, %s)", row)
    # PostgreSQL's usual kind of index can't hold a very long name.
    method = "" if editor.connection.vendor == "sqlite" else "USING hash"
    editor.execute(f"CREATE INDEX known_labels_by_tool ON known_labels {method} (tool)")
    labels = f"coalesce(({_LABELS_OF_PART}), '{_label('summary')}')"
    for statement in (_sqlite if editor.connection.vendor == "sqlite" else _postgresql)(labels):
        editor.execute(statement, None)
    editor.execute("DROP TABLE known_labels")


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0027_claims")]

    operations = [
        migrations.RunPython(drop_indexes),
        migrations.AddField("searchentry", "labels", models.TextField(default=""), False),
        migrations.RunPython(label_and_index),
    ]
