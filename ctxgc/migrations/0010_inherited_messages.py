from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0009_rehash")]

    operations = [
        migrations.AddField(
            model_name="session",
            name="inherited",
            field=models.JSONField(blank=True, default=list),
        ),
    ]
