"""Users, the first admin, and signing in by link."""

import secrets
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from ctxgc.errors import Refused
from ctxgc.models import LoginLink, User
from ctxgc.queries.access import digest_of

LINK_LIFETIME = timedelta(minutes=15)


def first_admin() -> User:
    """Made if there is none, with no password: the way in is a link from the command line."""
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


def check_another_admin(user: User) -> None:
    """For the transaction in which the user is to stop being an admin.

    It locks the admins, so that two can't each step down in the belief that the other stays.
    """
    if list(User.objects.admins().select_for_update(no_key=True)) == [user]:
        raise Refused("this is the last admin; make someone else an admin first")


def issue_link(user: User) -> str:
    """The secret of a new sign-in link."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    LoginLink.objects.filter(expires__lt=now).delete()
    LoginLink.objects.create(digest=digest_of(secret), user=user, expires=now + LINK_LIFETIME)
    return secret


def redeem_link(secret: str) -> User | None:
    """The link's user, for the first caller only."""
    links = LoginLink.objects.filter(digest=digest_of(secret), expires__gte=timezone.now())
    link = links.select_related("user").first()
    return link.user if link and links.delete()[0] and link.user.is_active else None
