"""Users, the first admin, and signing in by link or through a provider."""

import re
import secrets
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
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


def get_or_create_oidc_user(claims: Mapping[str, Any]) -> User:
    """The user for an ID token's issuer and subject. A new one is in no project.

    Names and e-mail addresses only label a new user: at many providers people choose their own.
    """
    identity = {"oidc_issuer": claims["iss"], "oidc_subject": claims["sub"]}
    if user := User.objects.filter(**identity).first():
        return user
    name = _username_from(claims)
    if name.lower() != "admin" and not User.objects.filter(username__iexact=name).exists():
        with suppress(IntegrityError), transaction.atomic():  # another sign-in may be first
            return User.objects.create_user(name, **identity)
    defaults = {"username": f"{name}-{secrets.token_hex(3)}", "password": make_password(None)}
    return User.objects.get_or_create(defaults, **identity)[0]


def _username_from(claims: Mapping[str, Any]) -> str:
    """In ASCII, so that no letter of another script makes it look like someone else's."""
    email = claims.get("email") if claims.get("email_verified") is True else None
    name = unicodedata.normalize("NFKD", str(email or claims.get("preferred_username") or ""))
    return re.sub(r"[^\w.@+-]", "", name, flags=re.ASCII)[:100] or "user"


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
