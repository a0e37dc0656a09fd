"""Uploaded files, kept in the data folder until an import or the lab has read them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxgc.errors import Refused, TooBig


@contextmanager
def spool_files(
    files: Mapping[Path, Iterable[bytes]], max_bytes: float = math.inf
) -> Iterator[int]:
    """Write the files and yield their total size, for a block that saves their database row.

    If the block fails they are deleted, since a purge could not find a file that has no row.
    """
    try:
        yield _write(files, max_bytes)
    except BaseException:
        delete_spooled_files(*files)
        raise


def delete_spooled_files(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _write(files: Mapping[Path, Iterable[bytes]], max_bytes: float) -> int:
    size = 0
    try:
        for path, chunks in files.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with path.open("xb") as file:
                for chunk in chunks:
                    if (size := size + file.write(chunk)) > max_bytes:
                        raise TooBig(f"the files come to over {max_bytes // 2**20} MB")
    except OSError as error:
        raise Refused(f"the file can't be stored: {error.strerror}") from None
    return size
