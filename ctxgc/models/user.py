from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    class Role(models.TextChoices):
        VIEWER = "viewer"
        OPERATOR = "operator"
        ADMIN = "admin"

    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)

    @property
    def can_operate(self) -> bool:
        return self.is_superuser or self.role != self.Role.VIEWER


class LoginLink(models.Model):
    """A sign-in that has not been used yet. Only a hash of its secret is kept."""

    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"
