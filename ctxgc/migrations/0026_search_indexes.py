"""For search on PostgreSQL: an index by session, and keys for what has no trigram."""

from typing import Any

from django.db import migrations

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
)


def create_indexes(apps: Any, editor: Any) -> None:
    for statement in _POSTGRESQL if editor.connection.vendor == "postgresql" else ():
        editor.execute(statement, None)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0025_reply_references")]

    operations = [migrations.RunPython(create_indexes)]
