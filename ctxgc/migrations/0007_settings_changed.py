from django.db import migrations

import ctxgc.models.fields
import ctxgc.models.log


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0006_purged_pieces"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="settings_changed",
            field=ctxgc.models.fields.AnyJSONField(
                blank=True, default=dict, validators=[ctxgc.models.log.validate_settings_changed]
            ),
        ),
    ]
