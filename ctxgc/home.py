"""The data folder."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured


def data_folder() -> Path:
    """The folder, made private to this user if it is new."""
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
    return folder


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
