from django.db import migrations, models

import ctxgc.models.fields


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0012_purge_key")]

    operations = [
        migrations.RemoveField("call", "model"),
        migrations.RemoveField("run", "settings"),
        migrations.RemoveIndex("run", "run_by_clearing"),
        migrations.RenameField("run", "cleared", "clearing"),
        migrations.AddIndex(
            "run",
            models.Index(
                name="run_by_clearing",
                fields=["clearing", "session"],
                condition=models.Q(clearing__isnull=False),
            ),
        ),
        migrations.RemoveConstraint("receipt", "receipt_by_key"),
        migrations.RenameField("receipt", "key", "key_digest"),
        migrations.RenameField("receipt", "content", "content_digest"),
        migrations.RenameField("receipt", "first", "first_message"),
        migrations.AddConstraint(
            "receipt",
            models.UniqueConstraint(name="receipt_by_key", fields=["session", "key_digest"]),
        ),
        migrations.RenameField("upload", "share_read", "share_done"),
        migrations.AlterField("message", "chain", models.CharField(max_length=32)),
        migrations.AddIndex("message", models.Index(name="message_by_chain", fields=["chain"])),
        migrations.AlterField("fact", "name", ctxgc.models.fields.AnyTextField()),
        migrations.AddIndex("fact", models.Index(name="fact_by_name", fields=["name"])),
    ]
