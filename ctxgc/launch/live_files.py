"""Private files in the data folder that count only while the process that wrote them lives.

The writer holds a lock on its file, which the system releases however that process ends.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files import locks


@contextmanager
def publish(name: str, values: dict[str, Any]) -> Iterator[Path]:
    folder = _folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    for path in folder.glob("*.json"):
        if read(path.stem) is None:  # its process was killed
            with suppress(OSError):
                path.unlink()
    path = folder / f"{name}.json"
    descriptor, draft = tempfile.mkstemp(dir=folder)
    with os.fdopen(descriptor, "w") as file:
        locks.lock(file, locks.LOCK_EX)
        json.dump(values, file)
        file.flush()
        Path(draft).replace(path)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


def read(name: str) -> dict[str, Any] | None:
    try:
        with (_folder() / f"{name}.json").open() as file:
            if os.fstat(file.fileno()).st_uid != os.getuid():  # the data folder may be shared
                return None
            abandoned = locks.lock(file, locks.LOCK_SH | locks.LOCK_NB)
            return None if abandoned else dict(json.load(file))
    except (FileNotFoundError, PermissionError):
        return None


def read_all(prefix: str) -> list[dict[str, Any]]:
    paths = sorted(_folder().glob(f"{prefix}*.json"))
    return [values for path in paths if (values := read(path.stem))]


def _folder() -> Path:
    return Path(settings.DATA_FOLDER, "running")
