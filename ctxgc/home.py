"""The data folder."""

import contextlib
import os
import secrets
import stat
import tempfile
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured

DATABASE = "ctxgc.sqlite3"
# What holds conversations or the key. The folder itself may be one that others use too.
_PRIVATE = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", "secret", "uploads", "lab")


def data_folder() -> Path:
    """The folder, made private to this user if it is new. What ctxgc keeps in it always is."""
    chosen = os.environ.get("CTXGC_HOME")
    folder = (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("ctxgc")
    )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"can't create the data folder {folder}: {error.strerror}"
        ) from None
    for path in open_to_all(folder):
        with contextlib.suppress(OSError):  # another user's file, which `ctxgc doctor` reports
            path.chmod(path.stat().st_mode & stat.S_IRWXU)
    return folder


def open_to_all(folder: Path) -> list[Path]:
    """The private files in the data folder that every user of the machine has access to."""
    found = []
    for name in _PRIVATE:
        with contextlib.suppress(OSError):  # SQLite's side files come and go
            if (folder / name).stat().st_mode & stat.S_IRWXO:
                found.append(folder / name)
    return found


def database_file(folder: Path) -> Path:
    """SQLite would create it for all to read. It gives its side files the mode of this one."""
    path = folder / DATABASE
    with contextlib.suppress(OSError):  # it is there already, or connecting will name the cause
        path.touch(mode=0o600, exist_ok=False)
    return path


def secret_key(folder: Path) -> str:
    """The installation's secret. Processes that start together agree on one."""
    path = folder / "secret"
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"can't use {path}: {error.strerror}") from None
