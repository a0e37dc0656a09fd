"""More search indexes on PostgreSQL, and shorter merges of those on SQLite."""

from typing import Any

from django.db import migrations

# FTS5 merges a bounded number of pages at a time, so small pages make short steps. But once a level
# has `crisismerge` segments it merges them all at once, which holds the lock for as long as it takes.
_MERGING = {"crisismerge": 500, "pgsz": 1_000, "automerge": 8}
_SQLITE = [
    f"INSERT INTO {name}({name}, rank) VALUES ('{option}', {value})"
    for name in ("ctxgc_words", "ctxgc_trigrams")
    for option, value in _MERGING.items()
]
_POSTGRESQL = (
    "CREATE INDEX ctxgc_shelves ON ctxgc_passage ((id >> 32))",
    # A text's characters, less the ASCII letters, digits and spaces. The two that come before a
    # character beyond ASCII stay. The cost keeps it from being called where a cheaper test fails.
    r"""CREATE FUNCTION ctxgc_symbols(text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 1000 AS $$ BEGIN
    RETURN string_to_array(CASE WHEN octet_length($1) = length($1)
        THEN regexp_replace($1, '[A-Za-z0-9 \n]+', '', 'g')
        ELSE regexp_replace($1, '[A-Za-z0-9 \n]+(?=[\x01-\x7f]{2})', '', 'g') END, NULL);
    END $$""",
    """CREATE INDEX ctxgc_symbols ON ctxgc_passage USING gin (ctxgc_symbols(text) COLLATE "C")""",
    # Statistics would keep samples of the text.
    "ALTER INDEX ctxgc_symbols ALTER COLUMN 1 SET STATISTICS 0",
    "ANALYZE ctxgc_passage",
)


def create_indexes(apps: Any, editor: Any) -> None:
    for statement in _POSTGRESQL if editor.connection.vendor == "postgresql" else _SQLITE:
        editor.execute(statement, None)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0025_reply_references")]

    operations = [migrations.RunPython(create_indexes)]
