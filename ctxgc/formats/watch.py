"""Noticing which files have changed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctxgc.formats.sources import File, files_in

QUIET_SECONDS = 120


class Watch:
    """Looks, rather than asks to be told: that also works on network and container mounts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._seen: dict[Path, tuple[int, int, bool]] = {}

    def changed(self) -> Iterator[tuple[File, Path]]:
        """Since the last call; on the first, all of them. One that falls quiet comes once more."""
        for file, path in (found for given in self._paths for found in files_in(given)):
            with suppress(FileNotFoundError):
                stat = path.stat()
                busy = abs(time.time() - stat.st_mtime) < QUIET_SECONDS
                stamp = stat.st_size, stat.st_mtime_ns, busy
                if file.wanted and stat.st_size and self._seen.get(path) != stamp:
                    self._seen[path] = stamp
                    yield replace(file, busy=busy), path
