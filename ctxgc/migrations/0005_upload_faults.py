from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0004_pruned_in_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="fault_count",
            field=models.PositiveIntegerField(default=0),
        ),
    ]
