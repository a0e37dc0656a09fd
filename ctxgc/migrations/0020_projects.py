from typing import Any

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def add_default_project(apps: Any, schema_editor: Any) -> None:
    apps.get_model("ctxgc", "Project").objects.create(name="default")
    schema_editor.connection.check_constraints(table_names=["ctxgc_project"])


def move_into_default_project(apps: Any, schema_editor: Any) -> None:
    """Everyone keeps their rights. Sessions, tokens and the rest come by their column's default."""
    User, Membership, Token, Purge = (
        apps.get_model("ctxgc", name) for name in ("User", "Membership", "Token", "Purge")
    )
    User.objects.filter(role="admin").update(is_admin=True)
    for id, role in User.objects.exclude(role="admin").values_list("id", "role"):
        Membership.objects.create(project_id="default", user_id=id, role=role)
    Token.objects.filter(observe=False).update(observe=None)
    Purge.objects.exclude(sessions=[]).update(project="default")
    # PostgreSQL alters no table while checks of its rows are pending.
    schema_editor.connection.check_constraints(table_names=["ctxgc_membership"])


class Migration(migrations.Migration):
    dependencies = [
        ("ctxgc", "0019_token_outcome"),
    ]

    operations = [
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("viewer", "Viewer"), ("operator", "Operator")],
                        default="viewer",
                        help_text="A viewer reads. An operator also changes sessions and makes tokens.",
                        max_length=16,
                    ),
                ),
            ],
            options={
                "verbose_name": "member",
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("name", models.SlugField(max_length=64, primary_key=True, serialize=False)),
                (
                    "budget",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens, for new sessions. If empty, it goes by the model’s window.",
                        null=True,
                    ),
                ),
                (
                    "observe",
                    models.BooleanField(
                        default=False,
                        help_text="The proxy changes nothing, for tokens that have no mode of their own.",
                        verbose_name="observe only",
                    ),
                ),
                (
                    "retention_days",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Sessions, stored ones too, are purged for good this many days after their last write. 0 keeps all. If empty: CTXGC_RETENTION_DAYS.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(36500)],
                    ),
                ),
                (
                    "openai_upstream",
                    models.CharField(
                        blank=True,
                        default="",
                        help_text="The SDK’s base_url. If empty: the server’s upstream, with the server’s key.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^https?://[^\\s@?#]+$", "Give an http(s) URL, with no key in it."
                            )
                        ],
                        verbose_name="OpenAI URL",
                    ),
                ),
                (
                    "openai_key_variable",
                    models.CharField(
                        blank=True,
                        default="",
                        help_text="The environment variable with the key for requests that bring none.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z][A-Z\\d_]*(KEY|TOKEN)[A-Z\\d_]*$",
                                "Give the name of a variable, with KEY or TOKEN in it, and not the key itself.",
                            )
                        ],
                        verbose_name="OpenAI key variable",
                    ),
                ),
                (
                    "anthropic_upstream",
                    models.CharField(
                        blank=True,
                        default="",
                        help_text="The SDK’s base_url. If empty: the server’s upstream, with the server’s key.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^https?://[^\\s@?#]+$", "Give an http(s) URL, with no key in it."
                            )
                        ],
                        verbose_name="Anthropic URL",
                    ),
                ),
                (
                    "anthropic_key_variable",
                    models.CharField(
                        blank=True,
                        default="",
                        help_text="The environment variable with the key for requests that bring none.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z][A-Z\\d_]*(KEY|TOKEN)[A-Z\\d_]*$",
                                "Give the name of a variable, with KEY or TOKEN in it, and not the key itself.",
                            )
                        ],
                        verbose_name="Anthropic key variable",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.RemoveConstraint(
            model_name="token",
            name="token_by_name",
        ),
        migrations.AddField(
            model_name="user",
            name="is_admin",
            field=models.BooleanField(default=False, verbose_name="admin"),
        ),
        migrations.AlterField(
            model_name="token",
            name="observe",
            field=models.BooleanField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="membership",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="memberships",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="policy",
            field=models.ForeignKey(
                blank=True,
                help_text="For new sessions. If empty: tracing.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="projects",
                to="ctxgc.policy",
            ),
        ),
        migrations.AddField(
            model_name="membership",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="members",
                to="ctxgc.project",
            ),
        ),
        migrations.RunPython(add_default_project),
        migrations.AddField(
            model_name="experiment",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                default="default",
                on_delete=django.db.models.deletion.PROTECT,
                related_name="experiments",
                to="ctxgc.project",
            ),
        ),
        migrations.AddField(
            model_name="purge",
            name="project",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="purges",
                to="ctxgc.project",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                default="default",
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sessions",
                to="ctxgc.project",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                default="default",
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tokens",
                to="ctxgc.project",
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                default="default",
                on_delete=django.db.models.deletion.PROTECT,
                related_name="uploads",
                to="ctxgc.project",
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked", None)),
                fields=("name", "project"),
                name="token_by_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("project", "user"), name="member_once"),
        ),
        migrations.RunPython(move_into_default_project),
        migrations.RemoveField(
            model_name="user",
            name="role",
        ),
    ]
