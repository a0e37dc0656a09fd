"""Noticing which files have changed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ctxgc.formats.sources import File, files_in


class Watch:
    """Looks, rather than asks to be told: that also works on network and container mounts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._seen: dict[Path, tuple[int, int]] = {}

    def changed(self) -> Iterator[tuple[File, Path]]:
        """Since the last call; on the first, all of them."""
        for file, path in (found for given in self._paths for found in files_in(given)):
            with suppress(FileNotFoundError):
                stat = path.stat()
                stamp = stat.st_size, stat.st_mtime_ns
                if file.wanted and stat.st_size and self._seen.get(path) != stamp:
                    self._seen[path] = stamp
                    yield file, path
