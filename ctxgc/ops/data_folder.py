"""The data folder."""

import contextlib
import os
import secrets
import stat
import tempfile
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured

DATABASE_FILENAME = "ctxgc.sqlite3"
# These hold conversations or the secret key. The folder itself may be shared with other users.
_PRIVATE_FILES = (
    DATABASE_FILENAME,
    f"{DATABASE_FILENAME}-wal",
    f"{DATABASE_FILENAME}-shm",
    "secret",
    "uploads",
    "lab",
)


def data_folder() -> Path:
    """Create the folder if it is missing, and make ctxgc's files in it private to this user."""
    home = os.environ.get("CTXGC_HOME")
    folder = Path(home).expanduser().absolute() if home else platformdirs.user_data_path("ctxgc")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"can't create the data folder {folder}: {error.strerror}"
        ) from None
    for path in world_accessible_files(folder):
        with contextlib.suppress(OSError):  # another user's file, which `ctxgc doctor` reports
            path.chmod(path.stat().st_mode & stat.S_IRWXU)
    return folder


def world_accessible_files(folder: Path) -> list[Path]:
    """The private files in the data folder that every user of the machine has access to."""
    found = []
    for name in _PRIVATE_FILES:
        with contextlib.suppress(OSError):  # SQLite's side files come and go
            if (folder / name).stat().st_mode & stat.S_IRWXO:
                found.append(folder / name)
    return found


def database_file(folder: Path) -> Path:
    """Create the file with mode 600, as SQLite would not. Its WAL files inherit the mode."""
    path = folder / DATABASE_FILENAME
    with contextlib.suppress(OSError):  # it is there already, or connecting will name the cause
        path.touch(mode=0o600, exist_ok=False)
    return path


def secret_key(folder: Path) -> str:
    """Read or create the secret key. Processes that start at once all get the same one."""
    path = folder / "secret"
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=folder) as temporary:
                temporary.write(secrets.token_urlsafe(48))
                temporary.flush()
                with contextlib.suppress(FileExistsError):
                    os.link(temporary.name, path)
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"can't use {path}: {error.strerror}") from None
