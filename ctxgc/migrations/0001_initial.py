import django.contrib.auth.validators
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import ctxgc.models.fields
import ctxgc.models.purge
import ctxgc.models.session
import ctxgc.models.upload


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "Viewer"),
                            ("operator", "Operator"),
                            ("admin", "Admin"),
                        ],
                        default="viewer",
                        help_text="A viewer reads. An operator also changes sessions. An admin also has the admin.",
                        max_length=16,
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Turn this off to shut the user out.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "abstract": False,
            },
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
            ],
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                (
                    "url",
                    models.CharField(
                        help_text="The SDK's base_url, such as https://api.openai.com/v1.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^https?://[^\\s@?#]+$", "Give an http(s) URL, with no key in it."
                            )
                        ],
                        verbose_name="URL",
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        blank=True, help_text="A policy may name another.", max_length=200
                    ),
                ),
                (
                    "key_variable",
                    models.CharField(
                        blank=True,
                        help_text="The environment variable that holds the API key. Keys are never stored.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z][A-Z\\d_]*(KEY|TOKEN)[A-Z\\d_]*$",
                                "Give the name of a variable, with KEY or TOKEN in it, and not the key itself.",
                            )
                        ],
                    ),
                ),
                (
                    "window",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens, if the model's name does not give it.",
                        null=True,
                    ),
                ),
                (
                    "daily_cap",
                    models.FloatField(
                        blank=True,
                        help_text="US dollars a day (UTC).",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "input_price",
                    models.FloatField(
                        blank=True,
                        help_text="US dollars for a million tokens, if the model's name does not give it.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "output_price",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("worker", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("seen", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                (
                    "kind",
                    models.CharField(
                        choices=[("summary", "Summary"), ("compression", "Compression turn")],
                        default="summary",
                        max_length=16,
                    ),
                ),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("budget", "budget"),
                            ("fraction", "fraction"),
                            ("tokens", "tokens"),
                            ("messages", "messages"),
                            ("expiry", "expiry"),
                            ("chunk", "chunk"),
                            ("idle", "idle"),
                            ("summary", "summary"),
                            ("state", "state"),
                            ("manual", "manual"),
                            ("collection", "collection"),
                        ],
                        max_length=16,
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
                ("first_part", models.PositiveIntegerField(default=1)),
                ("last_part", models.PositiveIntegerField()),
                ("requests", models.PositiveIntegerField(default=1)),
                ("rebuilds", models.PositiveIntegerField(blank=True, null=True)),
                ("finished", models.DateTimeField(blank=True, null=True)),
                ("not_before", models.DateTimeField(default=django.utils.timezone.now)),
                ("sent", models.DateTimeField(blank=True, null=True)),
                ("error", ctxgc.models.fields.AnyTextField(blank=True)),
                ("batches_done", models.PositiveIntegerField(default=0)),
                ("batches", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Ledger",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn", models.PositiveIntegerField()),
                ("tokens", models.PositiveIntegerField()),
                ("text", ctxgc.models.fields.AnyTextField()),
                ("names", ctxgc.models.fields.AnyJSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("system", "system"),
                            ("developer", "developer"),
                            ("user", "user"),
                            ("assistant", "assistant"),
                            ("tool", "tool"),
                        ],
                        max_length=16,
                    ),
                ),
                ("author", ctxgc.models.fields.AnyTextField(blank=True)),
                ("time", models.DateTimeField()),
                ("turn", models.PositiveIntegerField()),
                ("task", models.BooleanField(default=False)),
                ("tokens", models.PositiveIntegerField()),
                ("chain", models.CharField(max_length=32)),
                (
                    "dialect",
                    models.CharField(
                        choices=[("openai", "openai"), ("anthropic", "anthropic")], max_length=16
                    ),
                ),
                ("fields", ctxgc.models.fields.AnyJSONField(default=dict)),
                ("awaits_echo", models.BooleanField(default=False)),
                ("raw", ctxgc.models.fields.AnyJSONField()),
                ("source", ctxgc.models.fields.AnyJSONField(blank=True, null=True)),
                ("reply", ctxgc.models.fields.AnyJSONField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("description", models.CharField(blank=True, max_length=300)),
                ("settings", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "verbose_name_plural": "policies",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                (
                    "parameters",
                    models.JSONField(default=dict, help_text='Such as {"temperature": 0.2}.'),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Experiment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("sessions", models.JSONField(blank=True, default=list)),
                ("files", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                ("policies", ctxgc.models.fields.AnyJSONField()),
                ("budgets", models.JSONField(blank=True, default=list)),
                ("prices", ctxgc.models.fields.AnyTextField(blank=True)),
                ("summarizer_prices", ctxgc.models.fields.AnyTextField(blank=True)),
                ("share_done", models.FloatField(default=0)),
                ("error", ctxgc.models.fields.AnyTextField(blank=True)),
                ("skipped", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                ("notes", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="experiments",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("endpoint", models.CharField(max_length=200)),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                ("input_tokens", models.PositiveIntegerField()),
                ("output_tokens", models.PositiveIntegerField()),
                ("cost", models.FloatField(blank=True, null=True)),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="calls",
                        to="ctxgc.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LoginLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("session_id", models.CharField(max_length=32)),
                ("problem", models.CharField(max_length=32)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("session_id", "problem"), name="notice_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("AUTO", "AUTO"), ("PINNED", "PINNED"), ("PRUNED", "PRUNED")],
                        default="AUTO",
                        max_length=8,
                    ),
                ),
                ("state_by", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "state_by_kind",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("operator", "operator"),
                            ("agent", "agent"),
                            ("collector", "collector"),
                        ],
                        max_length=16,
                    ),
                ),
                ("state_note", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "fate",
                    models.CharField(
                        choices=[
                            ("live", "live"),
                            ("clipped", "clipped"),
                            ("masked", "masked"),
                            ("collected", "collected"),
                        ],
                        default="live",
                        max_length=16,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pinned", "pinned"),
                            ("released", "released"),
                            ("edited", "edited"),
                            ("root", "root"),
                            ("referenced", "referenced"),
                            ("companion", "companion"),
                            ("pruned", "pruned"),
                            ("expired", "expired"),
                            ("oversized", "oversized"),
                            ("repeated", "repeated"),
                            ("outranked", "outranked"),
                            ("no_room", "no room"),
                            ("summarized", "summarized"),
                            ("uncovered", "uncovered"),
                            ("unbound", "unbound"),
                        ],
                        max_length=16,
                    ),
                ),
                ("fate_run", models.PositiveIntegerField(blank=True, null=True)),
                ("stub_tokens", models.PositiveIntegerField(default=0)),
                ("stub", ctxgc.models.fields.AnyTextField(blank=True)),
                ("number", models.PositiveIntegerField()),
                ("group", models.PositiveIntegerField()),
                ("block", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("text", "text"),
                            ("thought", "thought"),
                            ("tool_call", "tool call"),
                            ("tool_result", "tool result"),
                            ("blob", "blob"),
                            ("opaque", "opaque"),
                        ],
                        max_length=16,
                    ),
                ),
                ("tool", ctxgc.models.fields.AnyTextField(blank=True)),
                ("call_id", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "seal",
                    models.CharField(
                        blank=True,
                        choices=[("encrypted", "encrypted"), ("signed", "signed")],
                        max_length=16,
                    ),
                ),
                ("tokens", models.PositiveIntegerField()),
                ("body_tokens", models.PositiveIntegerField(default=0)),
                ("max_depth", models.IntegerField(blank=True, null=True)),
                ("revision", models.PositiveIntegerField(default=0)),
                (
                    "coverage",
                    models.CharField(
                        blank=True,
                        choices=[("memory", "memory"), ("summary", "summary")],
                        max_length=16,
                    ),
                ),
                ("consumed", models.PositiveIntegerField(default=0)),
                ("hint", ctxgc.models.fields.AnyTextField(blank=True)),
                ("fields", ctxgc.models.fields.AnyJSONField(default=dict)),
                ("text", ctxgc.models.fields.AnyTextField(blank=True)),
                ("body", ctxgc.models.fields.AnyJSONField(blank=True, null=True)),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="ctxgc.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Purge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("string", "String"),
                            ("parts", "Parts"),
                            ("sessions", "Sessions"),
                            ("retention", "Retention"),
                        ],
                        max_length=16,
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
                ("note", ctxgc.models.fields.AnyTextField(blank=True)),
                ("finished", models.DateTimeField(blank=True, null=True)),
                ("lifted", models.DateTimeField(blank=True, null=True)),
                ("lifted_by", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "key_check",
                    models.CharField(default=ctxgc.models.purge.key_check, max_length=16),
                ),
                ("sessions", models.JSONField(blank=True, default=list)),
                ("parts", models.JSONField(blank=True, default=list)),
                ("stage", models.PositiveSmallIntegerField(default=0)),
                ("reached", models.CharField(blank=True, max_length=32)),
                ("places", models.JSONField(blank=True, default=dict)),
                ("session_count", models.PositiveIntegerField(default=0)),
                ("remains", ctxgc.models.fields.AnyTextField(blank=True)),
                ("error", ctxgc.models.fields.AnyTextField(blank=True)),
            ],
            options={
                "indexes": [models.Index(fields=["status"], name="purge_by_status")],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("collection", "Collection"),
                            ("state", "State change"),
                            ("settings", "Settings change"),
                            ("edit", "Edit"),
                            ("summary", "Summary"),
                            ("failure", "Summary failure"),
                            ("undo", "Undo"),
                            ("compaction", "Compaction by the agent’s tool"),
                            ("purge", "Purge"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "trigger",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("budget", "budget"),
                            ("fraction", "fraction"),
                            ("tokens", "tokens"),
                            ("messages", "messages"),
                            ("expiry", "expiry"),
                            ("chunk", "chunk"),
                            ("idle", "idle"),
                            ("summary", "summary"),
                            ("state", "state"),
                            ("manual", "manual"),
                            ("collection", "collection"),
                        ],
                        max_length=16,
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
                ("note", ctxgc.models.fields.AnyTextField(blank=True)),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                ("duration_ms", models.PositiveIntegerField()),
                ("at_message", models.PositiveIntegerField()),
                ("tokens_before", models.PositiveBigIntegerField()),
                ("tokens_after", models.PositiveBigIntegerField()),
                ("messages_before", models.PositiveIntegerField()),
                ("messages_after", models.PositiveIntegerField()),
                ("record_count", models.PositiveIntegerField()),
                ("facts_lost", models.PositiveIntegerField(default=0)),
                ("concessions", models.JSONField(blank=True, default=list)),
                ("budget", models.PositiveIntegerField()),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("cost", models.FloatField(blank=True, null=True)),
                ("summary_before", models.PositiveIntegerField(blank=True, null=True)),
                ("event", models.BooleanField(default=False)),
                ("hidden_from_agent", models.BooleanField(default=False)),
                ("summary_shown", models.BooleanField(default=False)),
                ("anchor", models.PositiveIntegerField()),
                ("horizon", models.PositiveIntegerField()),
                ("counted_from", models.PositiveIntegerField()),
                ("unbound", models.BooleanField()),
                (
                    "clearing",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="runs",
                        to="ctxgc.clearing",
                    ),
                ),
                (
                    "ledger",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="runs",
                        to="ctxgc.ledger",
                    ),
                ),
                (
                    "undoes",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="undone_by",
                        to="ctxgc.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("text", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "part",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revisions",
                        to="ctxgc.part",
                    ),
                ),
                (
                    "replaced_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revisions",
                        to="ctxgc.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Record",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("AUTO", "AUTO"), ("PINNED", "PINNED"), ("PRUNED", "PRUNED")],
                        default="AUTO",
                        max_length=8,
                    ),
                ),
                ("state_by", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "state_by_kind",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("operator", "operator"),
                            ("agent", "agent"),
                            ("collector", "collector"),
                        ],
                        max_length=16,
                    ),
                ),
                ("state_note", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "fate",
                    models.CharField(
                        choices=[
                            ("live", "live"),
                            ("clipped", "clipped"),
                            ("masked", "masked"),
                            ("collected", "collected"),
                        ],
                        default="live",
                        max_length=16,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pinned", "pinned"),
                            ("released", "released"),
                            ("edited", "edited"),
                            ("root", "root"),
                            ("referenced", "referenced"),
                            ("companion", "companion"),
                            ("pruned", "pruned"),
                            ("expired", "expired"),
                            ("oversized", "oversized"),
                            ("repeated", "repeated"),
                            ("outranked", "outranked"),
                            ("no_room", "no room"),
                            ("summarized", "summarized"),
                            ("uncovered", "uncovered"),
                            ("unbound", "unbound"),
                        ],
                        max_length=16,
                    ),
                ),
                ("fate_run", models.PositiveIntegerField(blank=True, null=True)),
                ("stub_tokens", models.PositiveIntegerField(default=0)),
                ("stub", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "new_state",
                    models.CharField(
                        choices=[("AUTO", "AUTO"), ("PINNED", "PINNED"), ("PRUNED", "PRUNED")],
                        max_length=8,
                    ),
                ),
                (
                    "new_fate",
                    models.CharField(
                        choices=[
                            ("live", "live"),
                            ("clipped", "clipped"),
                            ("masked", "masked"),
                            ("collected", "collected"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "new_reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pinned", "pinned"),
                            ("released", "released"),
                            ("edited", "edited"),
                            ("root", "root"),
                            ("referenced", "referenced"),
                            ("companion", "companion"),
                            ("pruned", "pruned"),
                            ("expired", "expired"),
                            ("oversized", "oversized"),
                            ("repeated", "repeated"),
                            ("outranked", "outranked"),
                            ("no_room", "no room"),
                            ("summarized", "summarized"),
                            ("uncovered", "uncovered"),
                            ("unbound", "unbound"),
                        ],
                        max_length=16,
                    ),
                ),
                ("reclaimed", models.IntegerField()),
                (
                    "part",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="records",
                        to="ctxgc.part",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="records",
                        to="ctxgc.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Fact",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", ctxgc.models.fields.AnyTextField()),
                (
                    "holder",
                    models.CharField(
                        choices=[("part", "part"), ("ledger", "ledger"), ("summary", "summary")],
                        max_length=16,
                    ),
                ),
                ("part", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="facts",
                        to="ctxgc.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=ctxgc.models.session.new_id,
                        editable=False,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("title", ctxgc.models.fields.AnyTextField(blank=True)),
                ("key", models.CharField(blank=True, max_length=255)),
                ("tags", models.JSONField(blank=True, default=list)),
                (
                    "relation",
                    models.CharField(
                        blank=True,
                        choices=[("branch", "Branch"), ("subagent", "Sub-agent")],
                        max_length=16,
                    ),
                ),
                ("parent_key", models.CharField(blank=True, db_index=True, max_length=255)),
                ("branched_after", models.PositiveIntegerField(default=0)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated", models.DateTimeField(default=django.utils.timezone.now)),
                ("archived", models.BooleanField(default=False)),
                ("purging", models.BooleanField(default=False)),
                ("model", ctxgc.models.fields.AnyTextField(blank=True)),
                ("window", models.PositiveIntegerField(blank=True, null=True)),
                ("encoding", models.CharField(max_length=32)),
                ("scale", models.FloatField()),
                ("exact", models.BooleanField()),
                ("reply_tokens", models.PositiveIntegerField(default=0)),
                ("calibration", models.FloatField(default=1.0)),
                ("ceiling", models.PositiveIntegerField(default=0)),
                ("observed", models.BooleanField(default=False)),
                ("budget", models.PositiveIntegerField(blank=True, null=True)),
                ("overrides", models.JSONField(blank=True, default=dict)),
                ("settings", models.JSONField(blank=True, default=dict)),
                (
                    "dialect",
                    models.CharField(
                        choices=[("openai", "openai"), ("anthropic", "anthropic")],
                        default="openai",
                        max_length=16,
                    ),
                ),
                ("tools", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                ("tool_tokens", models.PositiveIntegerField(default=0)),
                ("envelope", ctxgc.models.fields.AnyJSONField(blank=True, default=dict)),
                ("message_count", models.PositiveIntegerField(default=0)),
                ("part_count", models.PositiveIntegerField(default=0)),
                ("turn", models.PositiveIntegerField(default=0)),
                ("last_assistant", models.PositiveIntegerField(default=0)),
                ("task_end", models.PositiveIntegerField(default=0)),
                ("open_calls", models.JSONField(blank=True, default=list)),
                ("chain", models.CharField(blank=True, max_length=32)),
                ("rebuilding", models.BooleanField(default=False)),
                ("summary_failures", models.PositiveIntegerField(default=0)),
                ("paused_until", models.DateTimeField(blank=True, null=True)),
                ("appended", models.DateTimeField(default=django.utils.timezone.now)),
                ("review_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("files_version", models.BigIntegerField(default=-1)),
                ("version", models.PositiveBigIntegerField(default=0)),
                ("run_count", models.PositiveIntegerField(default=0)),
                ("history_tokens", models.PositiveBigIntegerField(default=0)),
                ("payload_tokens", models.PositiveBigIntegerField(default=0)),
                ("fullness", models.FloatField(default=0)),
                ("reclaimed_tokens", models.BigIntegerField(default=0)),
                (
                    "health",
                    models.CharField(
                        choices=[
                            ("ok", "ok"),
                            ("above_trigger", "above trigger"),
                            ("over_budget", "over budget"),
                            ("cannot_fit", "cannot fit"),
                        ],
                        default="ok",
                        max_length=16,
                    ),
                ),
                ("sent_cost", models.FloatField(default=0)),
                ("whole_cost", models.FloatField(default=0)),
                ("summary_cost", models.FloatField(default=0)),
                ("request_count", models.PositiveIntegerField(default=0)),
                ("reported_count", models.PositiveIntegerField(default=0)),
                ("unpriced_count", models.PositiveIntegerField(default=0)),
                ("cached_tokens", models.PositiveBigIntegerField(default=0)),
                ("whole_tokens", models.PositiveBigIntegerField(default=0)),
                (
                    "last_run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="ctxgc.run",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="ctxgc.session",
                    ),
                ),
                (
                    "policy",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="ctxgc.policy",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="session",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="runs",
                to="ctxgc.session",
            ),
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key_digest", models.CharField(max_length=64)),
                ("content_digest", models.CharField(max_length=64)),
                ("first_message", models.PositiveIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="receipts",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="part",
            name="session",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="parts",
                to="ctxgc.session",
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="session",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="messages",
                to="ctxgc.session",
            ),
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("folded", "Folded"),
                            ("discarded", "Discarded"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("first_message", models.PositiveIntegerField()),
                ("last_message", models.PositiveIntegerField()),
                ("source_tokens", models.PositiveIntegerField()),
                ("tokens", models.PositiveIntegerField()),
                ("text", ctxgc.models.fields.AnyTextField()),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memories",
                        to="ctxgc.session",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "memories",
            },
        ),
        migrations.AddField(
            model_name="ledger",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="ledgers",
                to="ctxgc.session",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="jobs", to="ctxgc.session"
            ),
        ),
        migrations.CreateModel(
            name="FormerValue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("column", models.CharField(max_length=32)),
                ("at_message", models.PositiveIntegerField()),
                ("value", ctxgc.models.fields.AnyJSONField(blank=True, null=True)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="former_values",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="clearing",
            name="session",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="clearings",
                to="ctxgc.session",
            ),
        ),
        migrations.CreateModel(
            name="Ban",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("string", "String"),
                            ("part", "Part"),
                            ("conversation", "Conversation"),
                        ],
                        max_length=16,
                    ),
                ),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("size", models.PositiveIntegerField(default=0)),
                ("shape", models.CharField(blank=True, max_length=16)),
                (
                    "purge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bans",
                        to="ctxgc.purge",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bans",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Shelf",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shelf",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Subject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("title", ctxgc.models.fields.AnyTextField(blank=True)),
                ("window", models.PositiveIntegerField()),
                ("budget", models.PositiveIntegerField()),
                (
                    "experiment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subjects",
                        to="ctxgc.experiment",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subjects",
                        to="ctxgc.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Quote",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("message", models.PositiveIntegerField()),
                ("index", models.PositiveIntegerField()),
                ("role", models.CharField(max_length=16)),
                ("kind", models.CharField(max_length=16)),
                ("checksum", models.BigIntegerField()),
                ("tool", ctxgc.models.fields.AnyTextField(blank=True)),
                ("text", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "subject",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quotes",
                        to="ctxgc.subject",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("model", "Model"),
                            ("extractive", "Extractive"),
                            ("manual", "By hand"),
                            ("inherited", "Inherited"),
                        ],
                        max_length=16,
                    ),
                ),
                ("author", ctxgc.models.fields.AnyTextField()),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("stale", models.BooleanField(default=False)),
                ("purged", models.BooleanField(default=False)),
                ("tokens", models.PositiveIntegerField()),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                ("cost", models.FloatField(blank=True, null=True)),
                ("text", ctxgc.models.fields.AnyTextField()),
                ("prompt", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "predecessor",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="ctxgc.summary",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summaries",
                        to="ctxgc.session",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "summaries",
            },
        ),
        migrations.CreateModel(
            name="Span",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("revision", models.PositiveIntegerField()),
                ("start", models.PositiveIntegerField()),
                ("end", models.PositiveIntegerField()),
                ("last", models.BooleanField()),
                (
                    "memory",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spans",
                        to="ctxgc.memory",
                    ),
                ),
                (
                    "part",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spans",
                        to="ctxgc.part",
                    ),
                ),
                (
                    "summary",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spans",
                        to="ctxgc.summary",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="summary",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="ctxgc.summary",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="summary",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.RESTRICT,
                related_name="runs",
                to="ctxgc.summary",
            ),
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("message_number", models.PositiveIntegerField()),
                ("place", models.PositiveIntegerField()),
                ("text", models.TextField()),
                (
                    "part",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="ctxgc.part",
                    ),
                ),
                (
                    "summary",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="ctxgc.summary",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="memory",
            name="summary",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="memories",
                to="ctxgc.summary",
            ),
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "Viewer"),
                            ("agent", "Agent"),
                            ("operator", "Operator"),
                        ],
                        max_length=16,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("ending", models.CharField(max_length=4)),
                ("observe", models.BooleanField(default=False)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_used", models.DateTimeField(blank=True, null=True)),
                ("revoked", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="given_to",
            field=models.ManyToManyField(blank=True, related_name="given", to="ctxgc.token"),
        ),
        migrations.AddField(
            model_name="session",
            name="token",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sessions",
                to="ctxgc.token",
            ),
        ),
        migrations.CreateModel(
            name="Exchange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("time", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "dialect",
                    models.CharField(
                        choices=[("openai", "openai"), ("anthropic", "anthropic")], max_length=16
                    ),
                ),
                ("model", ctxgc.models.fields.AnyTextField(blank=True)),
                ("observed", models.BooleanField(default=False)),
                ("status", models.PositiveIntegerField()),
                ("messages", models.PositiveIntegerField(default=0)),
                ("history_tokens", models.PositiveBigIntegerField(default=0)),
                ("payload_tokens", models.PositiveBigIntegerField(default=0)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("cache_read_tokens", models.PositiveBigIntegerField(default=0)),
                ("cache_write_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("retried", models.BooleanField(default=False)),
                ("fault", ctxgc.models.fields.AnyTextField(blank=True)),
                (
                    "session",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exchanges",
                        to="ctxgc.session",
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exchanges",
                        to="ctxgc.token",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("contender", models.PositiveIntegerField()),
                ("score", ctxgc.models.fields.AnyJSONField()),
                ("name_losses", models.PositiveIntegerField()),
                ("passage_losses", models.PositiveIntegerField()),
                ("sizes", ctxgc.models.fields.AnyJSONField()),
                ("losses", ctxgc.models.fields.AnyJSONField()),
                (
                    "subject",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="ctxgc.subject",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("name", ctxgc.models.fields.AnyTextField()),
                (
                    "stored_as",
                    models.CharField(default=ctxgc.models.upload.new_file_name, max_length=32),
                ),
                ("size", models.PositiveBigIntegerField()),
                ("policy", models.CharField(blank=True, max_length=64)),
                ("budget", models.PositiveIntegerField(blank=True, null=True)),
                ("share_done", models.FloatField(default=0)),
                ("session_count", models.PositiveIntegerField(default=0)),
                ("added", models.PositiveBigIntegerField(default=0)),
                ("skipped_count", models.PositiveIntegerField(default=0)),
                ("sessions", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                ("skipped", ctxgc.models.fields.AnyJSONField(blank=True, default=list)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="experiment",
            index=models.Index(fields=["status"], name="experiment_by_status"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["endpoint", "time"], name="call_by_day"),
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(
                fields=("part", "number"), name="revision_by_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="record",
            constraint=models.UniqueConstraint(fields=("run", "part"), name="record_by_part"),
        ),
        migrations.AddIndex(
            model_name="fact",
            index=models.Index(fields=["name"], name="fact_by_name"),
        ),
        migrations.AddConstraint(
            model_name="receipt",
            constraint=models.UniqueConstraint(
                fields=("session", "key_digest"), name="receipt_by_key"
            ),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(fields=["session", "fate"], name="part_by_fate"),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(fields=["session", "coverage", "number"], name="part_by_coverage"),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(fields=["session", "group"], name="part_by_group"),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(
                condition=models.Q(("tool", ""), _negated=True),
                fields=["session", "tool"],
                name="part_by_tool",
            ),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(
                condition=models.Q(
                    ("kind", "thought"), ("kind", "blob"), ("kind", "opaque"), _connector="OR"
                ),
                fields=["kind"],
                name="part_of_rare_kind",
            ),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(
                condition=models.Q(("state", "PINNED"), ("state", "PRUNED"), _connector="OR"),
                fields=["state", "session"],
                name="part_of_rare_state",
            ),
        ),
        migrations.AddIndex(
            model_name="part",
            index=models.Index(
                condition=models.Q(("fate", "clipped"), ("fate", "masked"), _connector="OR"),
                fields=["fate"],
                name="part_of_rare_fate",
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.UniqueConstraint(fields=("session", "number"), name="part_by_number"),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("kind__in", ["text", "thought", "tool_call", "tool_result", "blob", "opaque"])
                ),
                name="part_kind_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.CheckConstraint(
                condition=models.Q(("state__in", ["AUTO", "PINNED", "PRUNED"])),
                name="part_state_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.CheckConstraint(
                condition=models.Q(("fate__in", ["live", "clipped", "masked", "collected"])),
                name="part_fate_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("fate", "live"),
                    models.Q(("fate_run__isnull", False), models.Q(("reason", ""), _negated=True)),
                    _connector="OR",
                ),
                name="part_absence_is_explained",
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "PINNED"), _negated=True),
                    ("fate", "live"),
                    ("seal", "signed"),
                    _connector="OR",
                ),
                name="part_pin_is_live",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["chain"], name="message_by_chain"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("role", "system"), ("role", "developer"), _connector="OR"),
                fields=["role"],
                name="message_of_rare_role",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                fields=("session", "number"), name="message_by_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("role__in", ["system", "developer", "user", "assistant", "tool"])
                ),
                name="message_role_is_known",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["status", "not_before"], name="job_by_status"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ("queued", "running"))),
                fields=("session", "kind"),
                name="job_is_alone_in_its_session",
            ),
        ),
        migrations.AddIndex(
            model_name="formervalue",
            index=models.Index(fields=["session", "column", "at_message"], name="former_by_column"),
        ),
        migrations.AddIndex(
            model_name="ban",
            index=models.Index(fields=["kind", "session"], name="ban_by_kind"),
        ),
        migrations.AddConstraint(
            model_name="subject",
            constraint=models.UniqueConstraint(
                fields=("experiment", "number"), name="subject_by_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="quote",
            constraint=models.UniqueConstraint(
                fields=("subject", "message", "index"), name="quote_by_place"
            ),
        ),
        migrations.AddConstraint(
            model_name="summary",
            constraint=models.UniqueConstraint(
                fields=("session", "number"), name="summary_by_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="span",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))), name="span_is_in_order"
            ),
        ),
        migrations.AddConstraint(
            model_name="span",
            constraint=models.CheckConstraint(
                condition=models.Q(("memory", None), ("summary", None), _negated=True),
                name="span_has_a_holder",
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
                condition=models.Q(("clearing__isnull", False)),
                fields=["clearing", "session"],
                name="run_by_clearing",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("session", "number"), name="run_by_number"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["session", "status"], name="memory_by_status"),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.UniqueConstraint(
                fields=("session", "number"), name="memory_by_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked", None)), fields=("name",), name="token_by_name"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["owner", "key"], name="session_by_key"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["chain"], name="session_by_chain"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["-updated"], name="session_by_update"),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("health__in", ["ok", "above_trigger", "over_budget", "cannot_fit"])
                ),
                name="session_health_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(("dialect__in", ["openai", "anthropic"])),
                name="session_dialect_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(("budget", 0), _negated=True), name="session_budget_is_positive"
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("parent", None), ("relation", "")),
                    models.Q(("parent__isnull", False), models.Q(("relation", ""), _negated=True)),
                    _connector="OR",
                ),
                name="session_relation_has_parent",
            ),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(fields=["session", "id"], name="exchange_by_session"),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(
                condition=models.Q(("fault", ""), _negated=True),
                fields=["time"],
                name="exchange_with_fault",
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                fields=("subject", "contender"), name="trial_by_contender"
            ),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(fields=["status"], name="upload_by_status"),
        ),
    ]
