from typing import Any

from django.db import migrations, models


def mark_sessions(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("ctxgc", "Session").objects
    # An import has no token, and counts no request until an agent goes on with it.
    sessions.exclude(token=None).update(live=True)
    sessions.filter(key__startswith="import:", request_count__gt=0).update(live=True)
    # A branch that a second reply made was not marked as observed.
    exchanges = apps.get_model("ctxgc", "Exchange").objects.filter(session=models.OuterRef("id"))
    newest = models.Subquery(exchanges.order_by("-id").values("observed")[:1])
    branches = sessions.filter(relation="branch", observed=False)
    branches.alias(was_observed=newest).filter(was_observed=True).update(observed=True)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0010_inherited_messages")]

    operations = [
        migrations.AddField(
            model_name="session", name="live", field=models.BooleanField(default=False)
        ),
        migrations.RunPython(mark_sessions, migrations.RunPython.noop),
    ]
