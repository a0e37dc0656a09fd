"""Users, the first admin, and signing in by link."""

import secrets
from datetime import timedelta

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import IntegrityError, transaction
from django.utils import timezone

from ctxgc.accounts.access import hash_secret
from ctxgc.errors import Refused
from ctxgc.models import LoginLink, User

LINK_LIFETIME = timedelta(minutes=15)


def get_or_create_admin() -> User:
    """The first admin, created if there is none. A new one has no password: it uses a link."""
    admins = User.objects.admins()
    if admin := admins.first():
        return admin
    try:
        with transaction.atomic():
            taken = User.objects.filter(username="admin").exists()
            name = f"admin-{secrets.token_hex(2)}" if taken else "admin"
            return admins.first() or User.objects.create_superuser(name)
    except IntegrityError:  # another process has just made it
        return admins[0]


def check_not_last_admin(user: User) -> None:
    """Refuse to remove the last admin.

    Call it in the transaction that removes one. It locks the admins, so that two can't step down at
    once, each relying on the other.
    """
    if list(User.objects.admins().select_for_update(no_key=True)) == [user]:
        raise Refused("this is the last admin; make someone else an admin first")


def create_login_link(user: User) -> str:
    """Create a sign-in link and return its secret."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    LoginLink.objects.filter(expires__lt=now).delete()
    LoginLink.objects.create(digest=hash_secret(secret), user=user, expires=now + LINK_LIFETIME)
    return secret


def redeem_login_link(secret: str) -> User | None:
    """Use up a link and return its user. Of concurrent callers, only one gets the user."""
    links = LoginLink.objects.filter(digest=hash_secret(secret), expires__gte=timezone.now())
    link = links.select_related("user").first()
    return link.user if link and links.delete()[0] and link.user.is_active else None


def any_password_is_set() -> bool:
    users = User.objects.filter(is_active=True).exclude(password="")
    return users.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists()
