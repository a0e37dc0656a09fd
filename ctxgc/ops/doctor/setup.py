"""Checks the settings, the database and how the server is reached."""

import difflib
import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core import checks
from django.db import connection

from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.models import schema
from ctxgc.models.key_variables import DEFAULT_KEY_VARIABLE
from ctxgc.ops.data_folder import world_accessible_files
from ctxgc.ops.doctor.findings import CheckResult, fault, ok, warning
from ctxgc.ops.migrate import CREATE_DATABASE

MIN_FREE_BYTES = 500 * 2**20
# Variables that settings.py does not read, or reads only for PostgreSQL.
_OTHER_VARIABLES = ("CTXGC_HOME", "CTXGC_URL", "CTXGC_TOKEN", "CTXGC_DATABASE_POOL_SIZE")


def check_settings() -> Iterator[CheckResult]:
    problems = [*_check_variables(), *_check_folders(), *_check_permissions(), *_check_key()]
    yield from problems or [ok(f"the data folder is {settings.DATA_FOLDER}")]


def known_variables() -> set[str]:
    keys = (provider.key_variable for provider in PROVIDERS.values())
    return {*settings.VARIABLES, *_OTHER_VARIABLES, DEFAULT_KEY_VARIABLE, *keys}


def _check_variables() -> Iterator[CheckResult]:
    known = known_variables()
    for name, value in sorted(os.environ.items()):
        if name.startswith("CTXGC_") and name not in known and value:
            similar = difflib.get_close_matches(name, known, 1, 0.85)
            if similar or not ("KEY" in name or "TOKEN" in name):  # it may hold an endpoint's key
                advice = f"Did you mean {similar[0]}?" if similar else "Unset it."
                yield warning(f"{name} is set, and has no effect", advice)


def _check_folders() -> Iterator[CheckResult]:
    folders = {"CTXGC_HOME": settings.DATA_FOLDER, "CTXGC_WORKING_DIR": settings.WORKING_DIR}
    for name, folder in folders.items():
        if folder is None:
            continue
        nearest: Path = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            yield fault(
                f"can't write in {folder}: {error.strerror}",
                f"Let this user write there, or set {name} to another folder.",
            )
            continue
        if (free := shutil.disk_usage(nearest).free) < MIN_FREE_BYTES:
            yield warning(
                f"only {free // 2**20} MB are free in {folder}",
                "Make room: writes are refused once the disk is full.",
            )


def _check_permissions() -> Iterator[CheckResult]:
    folder = settings.DATA_FOLDER
    mode = folder.stat().st_mode
    if mode & stat.S_IWOTH:
        yield fault(
            f"every user of this machine can put files in {folder}",
            f"Run `chmod o-w {folder}`, or set CTXGC_HOME to another folder.",
        )
    for path in world_accessible_files(folder) if mode & stat.S_IXOTH else ():
        yield fault(
            f"every user of this machine has access to {path}",
            f"Run `chmod o= {path}` as its owner.",
        )


def _check_key() -> Iterator[CheckResult]:
    if connection.vendor != "sqlite" and not os.environ.get("CTXGC_SECRET_KEY", "").strip():
        yield warning(
            "the secret key is this data folder's own, so a sign-in holds only on servers that"
            " share the folder",
            "Give every process the same CTXGC_SECRET_KEY.",
        )


def database_advice() -> str:
    if connection.vendor == "sqlite":
        return f"Move {schema.database_name()} aside, and run `ctxgc restore` on the last backup."
    return "Check that PostgreSQL is running, and that CTXGC_DATABASE_URL is right."


def check_database() -> Iterator[CheckResult]:
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        yield ok(f"{schema.database_name()}, on SQLite {sqlite3.sqlite_version}")
        return
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        read_only = cursor.fetchone()[0] == "on"
    if cause := schema.encoding_problem():
        yield fault(cause, f"Make a database with `{CREATE_DATABASE}`, and use that.")
    elif read_only:
        yield fault("the database is read-only", "Set CTXGC_DATABASE_URL to the primary server.")
    else:
        yield ok(f"{schema.database_name()}, version {connection.get_database_version()[0]}")


def check_migrations() -> Iterator[CheckResult]:
    applied, known = schema.applied_migrations(), schema.known_migrations()
    if applied - known:
        yield fault("the database was migrated by a newer ctxgc", "Upgrade this one.")
    elif known - applied:
        yield fault(f"{len(known - applied)} not applied", "Run `ctxgc migrate`.")
    else:
        yield ok("all applied")


def check_security() -> Iterator[CheckResult]:
    reached = f"behind TLS at {', '.join(settings.TLS_PROXY)}" if settings.TLS_PROXY else "no TLS"
    rate = f"{settings.RATE_LIMIT:,} requests a minute" if settings.RATE_LIMIT else "no rate limit"
    yield from list(_problems()) or [ok(f"{reached}; {rate} for each token")]


def _problems() -> Iterator[CheckResult]:
    names = settings.NAMED_HOSTS
    if "*" in names:
        yield warning("the server answers to any name", "List its own in CTXGC_ALLOWED_HOSTS.")
    if settings.TLS_PROXY:
        if not names:
            yield warning(
                "the server answers only to localhost, though it is behind a proxy",
                "Put the name that people use in CTXGC_ALLOWED_HOSTS.",
            )
        for issue in checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True):
            yield warning(str(issue.msg), "`ctxgc check --deploy` has more.")
    elif names:
        yield warning(
            f"{names[0]} is served without TLS, so passwords and tokens travel as they are",
            "Put a proxy that ends TLS in front, and give its address in CTXGC_TLS_PROXY.",
        )
