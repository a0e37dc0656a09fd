"""Files that wait in the data folder for an import or the lab."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxgc.errors import Refused, TooBig


@contextmanager
def spooling(files: Mapping[Path, Iterable[bytes]], most: float = math.inf) -> Iterator[int]:
    """Writes them, and gives their size to a block that stores their row.

    If that fails they are deleted, since no purge could find a file that has no row.
    """
    try:
        yield _write(files, most)
    except BaseException:
        discard(*files)
        raise


def discard(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _write(files: Mapping[Path, Iterable[bytes]], most: float) -> int:
    size = 0
    try:
        for path, chunks in files.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with path.open("xb") as file:
                for chunk in chunks:
                    if (size := size + file.write(chunk)) > most:
                        raise TooBig(f"the files come to over {most // 2**20} MB")
    except OSError as error:
        raise Refused(f"the file can't be stored: {error.strerror}") from None
    return size
