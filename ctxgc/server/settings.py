"""Deployment settings, all from the environment. docs/reference.md lists them."""

import ipaddress
import logging
import os
import re
from pathlib import Path
from typing import Any

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from ctxgc.ops import logs
from ctxgc.ops.data_folder import data_folder, database_file, secret_key

django_stubs_ext.monkeypatch()

# The variables that this file reads. `ctxgc doctor` uses them to spot misspelt ones.
VARIABLES: set[str] = set()


def _env(name: str) -> str:
    """Avoids django-environ, which treats a secret that starts with $ as a variable's name."""
    VARIABLES.add(name)
    return os.environ.get(name, "").strip()


_package = Path(__file__).parent.parent
# A wheel has the templates and static files inside the package, a checkout beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

DATA_FOLDER = data_folder()
SECRET_KEY = _env("CTXGC_SECRET_KEY") or secret_key(DATA_FOLDER)
if len(SECRET_KEY) < 32:
    raise ImproperlyConfigured(
        "the secret key must have at least 32 characters: set CTXGC_SECRET_KEY to the output of"
        " `openssl rand -hex 32`"
    )
DEBUG = False


def _list(name: str) -> list[str]:
    return _env(name).replace(",", " ").split()


LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
NAMED_HOSTS = [host for host in _list("CTXGC_ALLOWED_HOSTS") if host not in LOOPBACK_HOSTS]
ALLOWED_HOSTS = [*LOOPBACK_HOSTS, *NAMED_HOSTS]
if any("/" in host or ":" in host.rpartition("]")[2] for host in NAMED_HOSTS):
    raise ImproperlyConfigured("CTXGC_ALLOWED_HOSTS takes names alone, with no scheme or port")


def _networks(name: str) -> list[str]:
    try:
        networks = [ipaddress.ip_network(each) for each in _list(name)]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"{name} must list addresses or networks, such as 127.0.0.1 or 10.0.0.0/24: {error}"
        ) from None
    if any(network.prefixlen == 0 for network in networks):
        raise ImproperlyConfigured(f"{name} can't be every address: any client could pose as any")
    return list(map(str, networks))


TLS_PROXY = _networks("CTXGC_TLS_PROXY")
# Uvicorn takes X-Forwarded-For and X-Forwarded-Proto from these. Unset, it would trust loopback.
os.environ["FORWARDED_ALLOW_IPS"] = ",".join(TLS_PROXY)
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = bool(TLS_PROXY)
# Programs behind the TLS proxy may call these over plain HTTP, and would not follow a redirect.
SECURE_REDIRECT_EXEMPT = ["^api/", "^healthz$", "^metrics$"]
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = bool(TLS_PROXY)
# Less than the year that browsers' HSTS preload lists require, since those are hard to leave.
SECURE_HSTS_SECONDS = 180 * 86_400 if TLS_PROXY else 0

INSTALLED_APPS = [
    "ctxgc",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_celery_beat",
    "django_htmx",
    "ninja",
    "template_partials",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "ctxgc.web.middleware.SanitizeInputMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "ctxgc.web.middleware.ConsoleMiddleware",
]
ROOT_URLCONF = "ctxgc.server.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "libraries": {"console": "ctxgc.web.tags", "macros": "ctxgc.web.macros"},
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_USE_MANIFEST = False


def _number(name: str) -> float | None:
    text = _env(name)
    if text and not text.replace(".", "", 1).isdecimal():
        raise ImproperlyConfigured(f"{name} must be a number, not {text!r}")
    return float(text) if text else None


def _postgresql_config(url: str) -> dict[str, Any]:
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("CTXGC_DATABASE_URL must start with postgresql://")
    try:
        config: dict[str, Any] = environ.Env.db_url_config(url)
    except ValueError:  # its text may quote the password
        config = {}
    if not config.get("NAME"):
        raise ImproperlyConfigured(
            "CTXGC_DATABASE_URL must be like postgresql://USER:PASSWORD@HOST:5432/NAME,"
            " with any punctuation in the password percent-encoded"
        )
    size = _number("CTXGC_DATABASE_POOL_SIZE")
    if size is not None and size < 12:  # a worker's threads each keep one while they work
        raise ImproperlyConfigured("CTXGC_DATABASE_POOL_SIZE must be at least 12")
    options = {
        "application_name": "ctxgc",
        "connect_timeout": 5,
        # Notice a dead server in half a minute, not in hours.
        "keepalives_idle": 15,
        "tcp_user_timeout": 30_000,
        **config.get("OPTIONS", {}),
        "pool": {"min_size": 0, "max_size": int(size or 20), "timeout": 1, "reconnect_timeout": 0},
    }
    return config | {"ENGINE": "ctxgc.django_internals.postgresql", "OPTIONS": options}


def _database_config() -> dict[str, Any]:
    if url := _env("CTXGC_DATABASE_URL"):
        return _postgresql_config(url)
    return {
        "ENGINE": "ctxgc.django_internals.sqlite",
        "NAME": database_file(DATA_FOLDER),
        # A deferred transaction that turns into a write fails at once instead of waiting its turn.
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        },
    }


DATABASES = {"default": _database_config()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "ctxgc.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
# Cookies ignore the port, so the usual names would collide with other local Django sites.
SESSION_COOKIE_NAME = "ctxgc_session"
CSRF_COOKIE_NAME = "ctxgc_csrf"

TIME_ZONE = "UTC"
USE_I18N = False

REDIS_URL = _env("CTXGC_REDIS_URL")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://")):
    raise ImproperlyConfigured("CTXGC_REDIS_URL must start with redis:// or rediss://")


def _url(name: str) -> str:
    url = _env(name)
    if url and not url.startswith(("http://", "https://")):
        raise ImproperlyConfigured(f"{name} must start with http:// or https://")
    return url


_oidc = {
    name: _env(name)
    for name in ("CTXGC_OIDC_ISSUER", "CTXGC_OIDC_CLIENT_ID", "CTXGC_OIDC_CLIENT_SECRET")
}
OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET = _oidc.values()
if any(_oidc.values()) and (_unset := [name for name in _oidc if not _oidc[name]]):
    raise ImproperlyConfigured(f"sign-in by OpenID Connect also needs {' and '.join(_unset)}")
_loopback = "|".join(map(re.escape, LOOPBACK_HOSTS))
if OIDC_ISSUER and not re.fullmatch(
    rf"(https://[\w.-]+|https?://({_loopback}))(:\d+)?(?!.*/\.well-known)(/[^?#\s]*)?", OIDC_ISSUER
):
    raise ImproperlyConfigured(
        "CTXGC_OIDC_ISSUER must be like https://id.example.com/PATH, without /.well-known or a"
        " query; http:// is for loopback only"
    )

UPSTREAMS = {"openai": _url("CTXGC_OPENAI_UPSTREAM"), "anthropic": _url("CTXGC_ANTHROPIC_UPSTREAM")}
# The size limit for all requests except uploads. It is twice Anthropic's.
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20
_rate = _number("CTXGC_RATE_LIMIT")
if _rate and _rate % 1:
    raise ImproperlyConfigured("CTXGC_RATE_LIMIT must be a whole number of requests a minute")
RATE_LIMIT = 60_000 if _rate is None else int(_rate)

SUMMARIZER_URL = _url("CTXGC_SUMMARIZER_URL")
SUMMARIZER_MODEL = _env("CTXGC_SUMMARIZER_MODEL")
SUMMARIZER_WINDOW = int(_number("CTXGC_SUMMARIZER_WINDOW") or 0)
SUMMARIZER_DAILY_CAP = _number("CTXGC_SUMMARIZER_DAILY_CAP")

WEBHOOK_URL = _url("CTXGC_WEBHOOK_URL")
WEBHOOK_SECRET = _env("CTXGC_WEBHOOK_SECRET")

_working_dir = _env("CTXGC_WORKING_DIR")
WORKING_DIR = Path(_working_dir).expanduser().absolute() if _working_dir else None

RETENTION_DAYS = _number("CTXGC_RETENTION_DAYS") or 0
if RETENTION_DAYS and not 1 <= RETENTION_DAYS <= 36_500:
    raise ImproperlyConfigured("CTXGC_RETENTION_DAYS must be from 1 to 36500, or 0 to keep all")


def _choice(name: str, default: str, *choices: str) -> str:
    chosen = _env(name).lower() or default
    if chosen not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}")
    return chosen


LOG_FORMAT = _choice("CTXGC_LOG_FORMAT", "text", "text", "json")
LOG_LEVEL = _choice("CTXGC_LOG_LEVEL", "warning", "debug", "info", "warning", "error")
LOGGING = logs.logging_config(LOG_FORMAT, LOG_LEVEL)
# These log a traceback for a request that was merely refused, so anyone could fill the log.
LOGGING["loggers"]["django.security"] = {"level": "CRITICAL"}
logging.captureWarnings(True)
