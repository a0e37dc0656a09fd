from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone


class UserManager(BaseUserManager["User"]):
    def create_user(self, username: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(username=self.model.normalize_username(username), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, username: str, password: str | None = None) -> "User":
        return self.create_user(username, password, role=User.Role.ADMIN)

    def admins(self) -> models.QuerySet["User"]:
        return self.filter(role=User.Role.ADMIN, is_active=True).order_by("id")


class User(AbstractBaseUser):
    """The role alone decides what a user may do: there are no groups or single permissions."""

    class Role(models.TextChoices):
        VIEWER = "viewer"
        OPERATOR = "operator"
        ADMIN = "admin"

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    role = models.CharField(
        max_length=16,
        choices=Role,
        default=Role.VIEWER,
        help_text="A viewer reads. An operator also changes sessions. An admin also has the admin.",
    )
    is_active = models.BooleanField(
        "active", default=True, help_text="Turn this off to shut the user out."
    )
    date_joined = models.DateTimeField(default=timezone.now)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    @property
    def can_operate(self) -> bool:
        return self.role != self.Role.VIEWER

    # What Django's admin asks of a user.

    @property
    def is_staff(self) -> bool:
        return self.is_active and self.role == self.Role.ADMIN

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
