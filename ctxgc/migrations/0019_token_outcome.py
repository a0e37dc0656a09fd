from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0018_recall"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="refusal",
            field=models.CharField(blank=True, default="", max_length=300),
        ),
        migrations.AddField(
            model_name="token",
            name="refused_status",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="token",
            name="rotated",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
