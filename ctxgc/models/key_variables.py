"""Keys are never stored: a row names the variable that holds one. These are the rules for that."""

import os

from django.conf import settings
from django.core.validators import RegexValidator

from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import PROVIDERS

DEFAULT_KEY_VARIABLE = "CTXGC_SUMMARIZER_API_KEY"
# Variables that hold ctxgc's own secrets. No endpoint is ever sent one.
OWN_SECRETS = (
    "CTXGC_SECRET_KEY",
    "CTXGC_TOKEN",
    "CTXGC_OIDC_CLIENT_SECRET",
    "CTXGC_WEBHOOK_SECRET",
    "CTXGC_WEBHOOK_URL",
    "CTXGC_DATABASE_URL",
    "CTXGC_REDIS_URL",
    "POSTGRES_PASSWORD",
    "PGPASSWORD",
    "REDIS_PASSWORD",
)
validate_base_url = RegexValidator(
    r"^https?://[^\s@?#]+$", "Give an http(s) URL, with no key in it."
)
validate_key_variable = RegexValidator(
    r"^[A-Z][A-Z\d_]*(KEY|TOKEN)[A-Z\d_]*$",
    "Give the name of a variable, with KEY or TOKEN in it, and not the key itself.",
)


def key_variable_error(variable: str, url: str) -> str:
    """Why the variable's key must not be sent to this URL, or "" if it may be."""
    if (name := variable.upper()) in OWN_SECRETS:
        return f"{name} is one of ctxgc's own secrets, and is never sent to an endpoint"
    intended_url = {
        DEFAULT_KEY_VARIABLE: settings.SUMMARIZER_URL,
        **{PROVIDERS[each].key_variable: its_url for each, its_url in settings.UPSTREAMS.items()},
    }.get(name)
    if intended_url and _origin(intended_url) != _origin(url):
        return f"{name} is ctxgc's key for another server; give this one a variable of its own"
    return ""


def _origin(url: str) -> list[str]:
    return url.lower().split("/")[:3]


def read_key(variable: str, url: str, process: str) -> str:
    """The key to send to this URL, from the environment of this `process`. "" if none is named."""
    if not variable:
        return ""
    if cause := key_variable_error(variable, url):
        raise Refused(cause)
    if not (key := os.environ.get(variable, "").strip()):
        raise Refused(f"{variable} is not set in the {process}'s environment")
    if key in {settings.SECRET_KEY, *(os.environ.get(name, "").strip() for name in OWN_SECRETS)}:
        raise Refused(f"{variable} holds one of ctxgc's own secrets")
    if not (key.isascii() and key.isprintable()):
        raise Refused(f"{variable} has characters that no key has")
    return key
