from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0026_search_indexes")]

    operations = [
        migrations.AddField(
            model_name="session",
            name="claim",
            field=models.CharField(editable=False, max_length=32, null=True),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("claim__isnull", False)),
                fields=["claim"],
                name="session_by_claim",
            ),
        ),
    ]
