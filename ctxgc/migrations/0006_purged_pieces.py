from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0005_upload_faults"),
    ]

    operations = [
        migrations.AddField(
            model_name="ban",
            name="pieces",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="purge",
            name="rows_cleared",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
