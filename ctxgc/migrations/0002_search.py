"""The search indexes. SQLite loses the triggers if a later migration remakes `Passage`."""

from collections.abc import Iterator
from typing import Any

from django.db import migrations

_SQLITE_INDEXES = {
    "ctxgc_words": "tokenize='porter unicode61 remove_diacritics 2'",
    # Without positions it is far smaller. A match is then checked against the text.
    "ctxgc_trigrams": "tokenize='trigram', detail=none",
}
_POSTGRESQL = (
    "CREATE EXTENSION IF NOT EXISTS pg_trgm",
    # English stems with no stop words, which a phrase needs.
    "CREATE TEXT SEARCH DICTIONARY ctxgc (TEMPLATE = snowball, LANGUAGE = english)",
    "CREATE TEXT SEARCH CONFIGURATION ctxgc (COPY = simple)",
    "ALTER TEXT SEARCH CONFIGURATION ctxgc ALTER MAPPING FOR asciiword, word WITH ctxgc",
    # Left to itself, the parser takes a path for one word and skips what looks like a tag.
    # Latin letters lose their accents, as they do in SQLite's index.
    r"""CREATE FUNCTION ctxgc_plain(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT regexp_replace(
        CASE WHEN octet_length($1) = length($1) THEN $1 ELSE normalize(
            regexp_replace(normalize($1, NFD), '([A-Za-z])[\u0300-\u036f]+', '\1', 'g'), NFC
        ) END, '[^[:alnum:]]+', ' ', 'g') $$""",
    """ALTER TABLE ctxgc_passage ADD words tsvector GENERATED ALWAYS AS
    (to_tsvector('ctxgc', ctxgc_plain(text))) STORED""",
    "CREATE INDEX ctxgc_words ON ctxgc_passage USING gin (words)",
    "CREATE INDEX ctxgc_trigrams ON ctxgc_passage USING gin (upper(text) gin_trgm_ops)",
)


def _sqlite() -> Iterator[str]:
    for name, options in _SQLITE_INDEXES.items():
        yield f"CREATE VIRTUAL TABLE {name} USING fts5(text, content=ctxgc_passage, content_rowid=id, columnsize=0, {options})"
        add = f"INSERT INTO {name}(rowid, text) VALUES (new.id, new.text);"
        drop = f"INSERT INTO {name}({name}, rowid, text) VALUES ('delete', old.id, old.text);"
        for event, steps in {"insert": add, "delete": drop, "update": drop + add}.items():
            yield f"CREATE TRIGGER {name}_{event} AFTER {event} ON ctxgc_passage BEGIN {steps} END"
    yield "CREATE VIRTUAL TABLE ctxgc_trigram_list USING fts5vocab(ctxgc_trigrams, instance)"


def create_indexes(apps: Any, editor: Any) -> None:
    for statement in _sqlite() if editor.connection.vendor == "sqlite" else _POSTGRESQL:
        editor.execute(statement, None)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0001_initial")]

    operations = [migrations.RunPython(create_indexes)]
