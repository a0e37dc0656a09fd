from typing import Any

import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import ctxgc.models.fields


def keep_superusers_admins(apps: Any, editor: Any) -> None:
    apps.get_model("ctxgc", "User").objects.filter(is_superuser=True).update(role="admin")


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0003_former_values"),
    ]

    operations = [
        migrations.RunPython(keep_superusers_admins, migrations.RunPython.noop),
        migrations.CreateModel(
            name="Fact",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", ctxgc.models.fields.AnyTextField(db_index=True)),
                (
                    "holder",
                    models.CharField(
                        choices=[("part", "part"), ("ledger", "ledger"), ("summary", "summary")],
                        max_length=16,
                    ),
                ),
                ("part", models.PositiveIntegerField(blank=True, null=True)),
            ],
        ),
        migrations.AlterModelOptions(
            name="user",
            options={},
        ),
        migrations.AlterModelManagers(
            name="user",
            managers=[],
        ),
        migrations.RemoveField(
            model_name="user",
            name="email",
        ),
        migrations.RemoveField(
            model_name="user",
            name="first_name",
        ),
        migrations.RemoveField(
            model_name="user",
            name="groups",
        ),
        migrations.RemoveField(
            model_name="user",
            name="is_staff",
        ),
        migrations.RemoveField(
            model_name="user",
            name="is_superuser",
        ),
        migrations.RemoveField(
            model_name="user",
            name="last_name",
        ),
        migrations.RemoveField(
            model_name="user",
            name="user_permissions",
        ),
        migrations.AddField(
            model_name="run",
            name="facts_lost",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="hidden_from_agent",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="archived",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="fullness",
            field=models.FloatField(default=0),
        ),
        migrations.AlterField(
            model_name="run",
            name="time",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AlterField(
            model_name="user",
            name="date_joined",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AlterField(
            model_name="user",
            name="is_active",
            field=models.BooleanField(
                default=True, help_text="Turn this off to shut the user out.", verbose_name="active"
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="role",
            field=models.CharField(
                choices=[("viewer", "Viewer"), ("operator", "Operator"), ("admin", "Admin")],
                default="viewer",
                help_text="A viewer reads. An operator also changes sessions. An admin also has the admin.",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="username",
            field=models.CharField(
                max_length=150,
                unique=True,
                validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
            ),
        ),
        migrations.CreateModel(
            name="Clearing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", ctxgc.models.fields.AnyTextField()),
                (
                    "actor_kind",
                    models.CharField(
                        choices=[
                            ("operator", "operator"),
                            ("agent", "agent"),
                            ("collector", "collector"),
                        ],
                        max_length=16,
                    ),
                ),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                ("run_count", models.PositiveIntegerField(default=0)),
                ("record_count", models.PositiveBigIntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="clearings",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="cleared",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.RESTRICT,
                related_name="runs",
                to="ctxgc.clearing",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["time", "tokens_before", "tokens_after"], name="run_by_time"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("cleared__isnull", False)),
                fields=["cleared", "session"],
                name="run_by_clearing",
            ),
        ),
        migrations.AddField(
            model_name="fact",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="facts", to="ctxgc.run"
            ),
        ),
    ]
