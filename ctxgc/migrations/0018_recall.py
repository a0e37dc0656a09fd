from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0017_dropped_messages"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="recall",
            field=models.CharField(
                blank=True,
                choices=[("reserved", "Reserved"), ("offered", "Offered")],
                default="",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="kind",
            field=models.CharField(
                choices=[
                    ("collection", "Collection"),
                    ("state", "State change"),
                    ("settings", "Settings change"),
                    ("edit", "Edit"),
                    ("summary", "Summary"),
                    ("failure", "Summary failure"),
                    ("undo", "Undo"),
                    ("compaction", "Compaction by the agent’s tool"),
                    ("resend", "Change by the client"),
                    ("recall", "Recall by the model"),
                    ("purge", "Purge"),
                ],
                max_length=16,
            ),
        ),
    ]
