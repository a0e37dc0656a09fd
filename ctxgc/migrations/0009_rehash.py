"""Apart from the new columns, since PostgreSQL can't alter a table that it has just written to."""

from typing import Any

from django.db import migrations
from django.db.models import Min


def rehash_sessions(apps: Any, schema_editor: Any) -> None:
    from ctxgc.sessions.resending.rehash import rehash

    sessions = apps.get_model("ctxgc", "Session").objects.only("key", "chain", "message_count")
    for id in list(sessions.values_list("id", flat=True)):
        rehash(session := sessions.get(id=id))
        session.opening = session.exchanges.aggregate(first=Min("messages"))["first"] or 0
        session.save(update_fields=["key", "chain", "opening"])
    # Writing a session's Markdown files again closes their folder to other users.
    sessions.update(files_version=-1)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0008_exact_hashes")]

    operations = [migrations.RunPython(rehash_sessions)]
