from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0013_names"),
    ]

    operations = [
        migrations.AlterField(
            model_name="job",
            name="trigger",
            field=models.CharField(
                choices=[
                    ("budget", "budget"),
                    ("fraction", "fraction"),
                    ("tokens", "tokens"),
                    ("messages", "messages"),
                    ("expiry", "expiry"),
                    ("chunk", "chunk"),
                    ("idle", "idle"),
                    ("summary", "summary"),
                    ("state", "state"),
                    ("manual", "manual"),
                    ("collection", "collection"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="trigger",
            field=models.CharField(
                blank=True,
                choices=[
                    ("budget", "budget"),
                    ("fraction", "fraction"),
                    ("tokens", "tokens"),
                    ("messages", "messages"),
                    ("expiry", "expiry"),
                    ("chunk", "chunk"),
                    ("idle", "idle"),
                    ("summary", "summary"),
                    ("state", "state"),
                    ("manual", "manual"),
                    ("collection", "collection"),
                ],
                max_length=16,
            ),
        ),
    ]
