from dataclasses import dataclass
from typing import Any

from django.db import models
from django.utils import timezone

from ctxgc.models.project import DEFAULT_PROJECT, Project, project_field
from ctxgc.models.user import User


class Token(models.Model):
    """An API token. Only a hash of its secret is stored."""

    class Role(models.TextChoices):
        VIEWER = "viewer"  # reads every session of its project
        AGENT = "agent"  # reads and writes the sessions that it created or was given
        OPERATOR = "operator"  # reads and writes every session of its project

    name = models.CharField(max_length=100)
    project = project_field("tokens")
    role = models.CharField(max_length=16, choices=Role)
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")  # who made it
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)  # the secret's last characters, for display
    observe = models.BooleanField(null=True, blank=True)  # the proxy's mode; null: its project's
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
                name="token_by_name", fields=["name", "project"], condition=models.Q(revoked=None)
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def observes(self) -> bool:
        return self.project.observe if self.observe is None else self.observe


@dataclass(frozen=True, slots=True)
class UserInProject:
    """Owns what the user imports into the project, apart from their imports into others."""

    user: User
    project: Project


# A user alone stands for that user in the default project.
Owner = User | UserInProject | Token


def project_name_of(owner: Owner) -> str:
    if isinstance(owner, Token):
        return owner.project_id
    return DEFAULT_PROJECT if isinstance(owner, User) else owner.project.name


def project_of(owner: Owner) -> Project:
    return Project.objects.get(name=DEFAULT_PROJECT) if isinstance(owner, User) else owner.project


def owner_fields(owner: Owner) -> dict[str, Any]:
    """The field values that filter or create this owner's sessions."""
    project = {"project_id": project_name_of(owner)}
    if isinstance(owner, Token):
        return {"owner_id": owner.user_id, "token": owner, **project}
    user = owner if isinstance(owner, User) else owner.user
    return {"owner_id": user.id, "token": None, **project}
