from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0020_projects"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="session",
            name="session_dialect_is_known",
        ),
        migrations.AlterField(
            model_name="exchange",
            name="dialect",
            field=models.CharField(
                choices=[
                    ("openai", "openai"),
                    ("anthropic", "anthropic"),
                    ("responses", "responses"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="message",
            name="dialect",
            field=models.CharField(
                choices=[
                    ("openai", "openai"),
                    ("anthropic", "anthropic"),
                    ("responses", "responses"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="session",
            name="dialect",
            field=models.CharField(
                choices=[
                    ("openai", "openai"),
                    ("anthropic", "anthropic"),
                    ("responses", "responses"),
                ],
                default="openai",
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(("dialect__in", ["openai", "anthropic", "responses"])),
                name="session_dialect_is_known",
            ),
        ),
    ]
