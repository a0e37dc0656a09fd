from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0007_settings_changed"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="extras",
            field=models.TextField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="keyed_chain",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="message",
            name="digest",
            field=models.CharField(blank=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="message",
            name="handle",
            field=models.CharField(blank=True, default="", max_length=16),
        ),
        migrations.AddField(
            model_name="session",
            name="opening",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="message",
            name="chain",
            field=models.CharField(max_length=64),
        ),
        migrations.AlterField(
            model_name="session",
            name="chain",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("keyed_chain", ""), _negated=True),
                fields=["keyed_chain"],
                name="message_by_keyed_chain",
            ),
        ),
    ]
