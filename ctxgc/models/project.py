"""Projects, which keep one team's sessions and tokens apart from another's, and their members."""

import os

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models

from ctxgc.formats.dialects.interface import Provider
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.models.key_variables import (
    key_variable_error,
    read_key,
    validate_base_url,
    validate_key_variable,
)
from ctxgc.models.policy import Policy

# It always exists, and takes whatever is made without naming a project.
DEFAULT_PROJECT = "default"
MAX_RETENTION_DAYS = 36_500


def _upstream_field(label: str) -> "models.CharField[str, str]":
    return models.CharField(
        f"{label} URL",
        max_length=500,
        blank=True,
        default="",
        validators=[validate_base_url],
        help_text="The SDK’s base_url. If empty: the server’s upstream, with the server’s key.",
    )


def _key_variable_field(label: str) -> "models.CharField[str, str]":
    return models.CharField(
        f"{label} key variable",
        max_length=100,
        blank=True,
        default="",
        validators=[validate_key_variable],
        help_text="The environment variable with the key for requests that bring none.",
    )


class Project(models.Model):
    name = models.SlugField(primary_key=True, max_length=64)
    policy = models.ForeignKey(
        Policy,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="projects",
        help_text="For new sessions. If empty: tracing.",
    )
    budget = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="In tokens, for new sessions. If empty, it goes by the model’s window.",
    )
    observe = models.BooleanField(
        "observe only",
        default=False,
        help_text="The proxy changes nothing, for tokens that have no mode of their own.",
    )
    retention_days = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MaxValueValidator(MAX_RETENTION_DAYS)],
        help_text="Sessions, stored ones too, are purged for good this many days after their last"
        " write. 0 keeps all. If empty: CTXGC_RETENTION_DAYS.",
    )
    # A pair for each provider, by its name.
    openai_upstream = _upstream_field("OpenAI")
    openai_key_variable = _key_variable_field("OpenAI")
    anthropic_upstream = _upstream_field("Anthropic")
    anthropic_key_variable = _key_variable_field("Anthropic")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for provider in PROVIDERS.values():
            url, variable = self.own_upstream(provider)
            cause = key_variable_error(variable, url) if url else "Give the URL that it is for"
            if variable and cause:
                raise ValidationError({f"{provider.name}_key_variable": f"{cause}."})

    def own_upstream(self, provider: Provider) -> tuple[str, str]:
        """Its base URL and the variable with its key. Either may be empty."""
        url: str = getattr(self, f"{provider.name}_upstream")
        return url.rstrip("/"), getattr(self, f"{provider.name}_key_variable")

    def upstream(self, provider: Provider) -> str:
        """Its own base URL or else the server's. Empty if there is neither."""
        return self.own_upstream(provider)[0] or settings.UPSTREAMS[provider.name].rstrip("/")

    def key_for(self, provider: Provider, url: str) -> str:
        """The key that the server holds for this base URL, or "". None goes to another URL."""
        own_url, variable = self.own_upstream(provider)
        if url == own_url:
            return read_key(variable, url, "server")
        if url == settings.UPSTREAMS[provider.name].rstrip("/"):
            return os.environ.get(provider.key_variable, "").strip()
        return ""

    @property
    def days_kept(self) -> float:
        """How long a session stays after its last write, or 0 if for ever."""
        return settings.RETENTION_DAYS if self.retention_days is None else self.retention_days


class Membership(models.Model):
    """A user's role in a project. An admin needs none."""

    class Role(models.TextChoices):
        VIEWER = "viewer"
        OPERATOR = "operator"

    project = models.ForeignKey(Project, models.CASCADE, related_name="members", db_index=False)
    user = models.ForeignKey("User", models.CASCADE, related_name="memberships")
    role = models.CharField(
        max_length=16,
        choices=Role,
        default=Role.VIEWER,
        help_text="A viewer reads. An operator also changes sessions and makes tokens.",
    )

    class Meta:
        verbose_name = "member"
        constraints = [models.UniqueConstraint(name="member_once", fields=["project", "user"])]

    def __str__(self) -> str:
        return f"{self.user} in {self.project_id}"


def project_field(related_name: str) -> "models.ForeignKey[Project, Project]":
    """With no index: SQLite plans without statistics, and would prefer it to better ones."""
    return models.ForeignKey(
        Project, models.PROTECT, default=DEFAULT_PROJECT, related_name=related_name, db_index=False
    )
