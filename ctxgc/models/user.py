from functools import cached_property
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone

from ctxgc.models.project import DEFAULT_PROJECT, Membership, Project

ADMIN = "admin"


class UserManager(BaseUserManager["User"]):
    def create_user(
        self, username: str, password: str | None = None, role: str = "", **fields: Any
    ) -> "User":
        """`role` is "admin", or a role in the default project. With none, they see nothing."""
        name = self.model.normalize_username(username)
        user = self.model(username=name, is_admin=role == ADMIN, **fields)
        user.set_password(password)
        user.save()
        if role not in ("", ADMIN):
            user.memberships.create(project_id=DEFAULT_PROJECT, role=Membership.Role(role))
        return user

    def create_superuser(self, username: str, password: str | None = None) -> "User":
        return self.create_user(username, password, role=ADMIN)

    def admins(self) -> models.QuerySet["User"]:
        return self.filter(is_admin=True, is_active=True).order_by("id")


class User(AbstractBaseUser):
    """An admin may do anything. Anyone else has a role in each of their projects."""

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    is_admin = models.BooleanField("admin", default=False)
    is_active = models.BooleanField(
        "active", default=True, help_text="Turn this off to shut the user out."
    )
    date_joined = models.DateTimeField(default=timezone.now)
    # Who this is at an OpenID Connect provider. Both are empty for a local user.
    oidc_issuer = models.CharField("issuer", max_length=500, default="", editable=False)
    oidc_subject = models.CharField("subject", max_length=255, default="", editable=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    # The project of the session, or other row, that this request's page is about.
    current_project: str | None = None

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["oidc_issuer", "oidc_subject"],
                condition=~models.Q(oidc_subject=""),
                name="one_user_per_oidc_subject",
            )
        ]

    @property
    def can_set_password(self) -> bool:
        """A password of their own would let a person in after the provider has shut them out."""
        return not self.oidc_subject or self.has_usable_password()

    @cached_property
    def roles(self) -> dict[str, str]:
        """By the name of each project that they can see, in order."""
        if self.is_admin:
            names = Project.objects.values_list("name", flat=True)
            return dict.fromkeys(names, Membership.Role.OPERATOR)
        return dict(self.memberships.order_by("project_id").values_list("project", "role"))

    @property
    def operated_projects(self) -> list[str]:
        return [name for name, role in self.roles.items() if role == Membership.Role.OPERATOR]

    @property
    def can_operate(self) -> bool:
        """In the current project or, on a page that has none, in any."""
        if self.is_admin:
            return True
        projects = self.operated_projects
        return self.current_project in projects if self.current_project else bool(projects)

    @property
    def has_several_projects(self) -> bool:
        """Pages speak of projects only if so."""
        return len(self.roles) > 1

    # What Django's admin asks of a user.

    @property
    def is_staff(self) -> bool:
        return self.is_active and self.is_admin

    def has_perm(self, perm: str, obj: Any = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class LoginLink(models.Model):
    """A sign-in that has not been used yet. Only a hash of its secret is kept."""

    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class SignInFailure(models.Model):
    """A failed sign-in, counted against one of the limits that apply to it."""

    # A keyed hash of what the limit is for, since people type passwords in place of their names.
    digest = models.CharField(max_length=64, db_index=True)
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Failed sign-in {self.id}"
