from typing import Any

from django.db import models
from django.utils import timezone

from ctxgc.models.user import User


class Token(models.Model):
    """An API token. Only a hash of its secret is stored."""

    class Role(models.TextChoices):
        VIEWER = "viewer"  # reads every session
        AGENT = "agent"  # reads and writes the sessions that it created or was given
        OPERATOR = "operator"  # reads and writes every session

    name = models.CharField(max_length=100)
    role = models.CharField(max_length=16, choices=Role)
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")  # who made it
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)  # the secret's last characters, for display
    observe = models.BooleanField(default=False)  # the proxy's default mode for this token
    created = models.DateTimeField(default=timezone.now)
    last_used = models.DateTimeField(null=True, blank=True)
    # If its last request failed: the status and, if the proxy itself refused it, the reason.
    refused_status = models.PositiveIntegerField(default=0)
    refusal = models.CharField(max_length=300, blank=True, default="")
    rotated = models.DateTimeField(null=True, blank=True)
    revoked = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="token_by_name", fields=["name"], condition=models.Q(revoked=None)
            )
        ]

    def __str__(self) -> str:
        return self.name


Owner = User | Token


def owner_fields(owner: Owner) -> dict[str, Any]:
    """The field values that filter or create this owner's sessions."""
    if isinstance(owner, Token):
        return {"owner_id": owner.user_id, "token": owner}
    return {"owner_id": owner.id, "token": None}
