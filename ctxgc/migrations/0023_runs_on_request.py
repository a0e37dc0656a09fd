from typing import Any

from django.db import migrations


def clear_triggers(apps: Any, schema_editor: Any) -> None:
    """An operator's pin, prune, edit or setting was logged with the trigger that it set off."""
    runs = apps.get_model("ctxgc", "Run").objects
    asked = runs.filter(actor_kind="operator", kind__in=("state", "edit", "settings", "purge"))
    asked.exclude(trigger__in=("", "manual")).update(trigger="")


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0022_oidc_users")]

    operations = [migrations.RunPython(clear_triggers, migrations.RunPython.noop)]
