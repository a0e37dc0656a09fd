"""Noticing which files have changed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctxgc.formats.sources import File, files_in

QUIET_SECONDS = 120
# A changed file is read whole, as a new line may move the active branch. It then rests a second for
# each of these, so that a large log neither keeps a processor busy nor holds up the others.
BYTES_PER_REST = 2**20
LONGEST_REST_SECONDS = 60


class Watch:
    """Looks, rather than asks to be told: that also works on network and container mounts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._seen: dict[Path, tuple[int, int, bool]] = {}
        self._rests_until: dict[Path, float] = {}

    def changed(self) -> Iterator[tuple[File, Path]]:
        """Since the last call; on the first, all of them. One that falls quiet comes once more."""
        for file, path in (found for given in self._paths for found in files_in(given)):
            if path in self._rests_until and time.monotonic() < self._rests_until[path]:
                continue
            with suppress(FileNotFoundError):
                stat = path.stat()
                busy = abs(time.time() - stat.st_mtime) < QUIET_SECONDS
                stamp = stat.st_size, stat.st_mtime_ns, busy
                if file.wanted and stat.st_size and self._seen.get(path) != stamp:
                    self._seen[path] = stamp
                    yield replace(file, busy=busy), path
                    rest = min(LONGEST_REST_SECONDS, stat.st_size // BYTES_PER_REST)
                    self._rests_until[path] = time.monotonic() + rest
