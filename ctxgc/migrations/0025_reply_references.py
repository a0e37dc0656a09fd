from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0024_proofs"),
    ]

    operations = [
        migrations.AddField(
            model_name="exchange",
            name="history",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="exchange",
            name="item_hash",
            field=models.CharField(blank=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="exchange",
            name="reply_hash",
            field=models.CharField(blank=True, default="", max_length=32),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(
                condition=models.Q(("reply_hash", ""), _negated=True),
                fields=["reply_hash"],
                name="exchange_by_reply",
            ),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(
                condition=models.Q(("item_hash", ""), _negated=True),
                fields=["item_hash"],
                name="exchange_by_item",
            ),
        ),
    ]
