"""How people can sign in."""

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX

from ctxgc.models import User


def any_password_is_set() -> bool:
    users = User.objects.filter(is_active=True).exclude(password="")
    return users.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists()
