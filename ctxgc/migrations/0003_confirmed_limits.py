from typing import Any

from django.db import migrations, models


def forget_unconfirmed_limits(apps: Any, schema_editor: Any) -> None:
    """Any error could have set these. A true one is learnt again from one refused request."""
    apps.get_model("ctxgc", "Session").objects.exclude(ceiling=0).update(ceiling=0)


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0002_search")]

    operations = [
        migrations.AddField(
            model_name="session",
            name="ceiling_reserve",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.RunPython(forget_unconfirmed_limits, migrations.RunPython.noop),
    ]
