from typing import Any

from django.db import migrations

import ctxgc.models.fields


def keep_restart_above_forty(apps: Any, schema_editor: Any) -> None:
    """`trigger_messages` fires on reaching its number, and `restart` is to wait for one more."""
    for policy in apps.get_model("ctxgc", "Policy").objects.filter(name="restart"):
        if policy.settings.get("trigger_messages") == 40:
            policy.settings["trigger_messages"] = 41
            policy.save(update_fields=["settings"])


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0003_confirmed_limits")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="pruned",
            field=ctxgc.models.fields.AnyJSONField(blank=True, default=list),
        ),
        migrations.RunPython(keep_restart_above_forty, migrations.RunPython.noop),
    ]
