"""Noticing which files have changed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctxgc.formats.sources import InputFile, list_input_files

QUIET_SECONDS = 120
# A changed file is reread in full, because a new line may change the active branch. It is then
# skipped for one second per this many bytes, so a large log can't hog the processor.
BYTES_PER_COOLDOWN_SECOND = 2**20
MAX_COOLDOWN_SECONDS = 60


class FileWatcher:
    """Polls for changes, because file system events don't work on network and container mounts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._seen: dict[Path, tuple[int, int, bool]] = {}
        self._skip_until: dict[Path, float] = {}

    def changed(self) -> Iterator[tuple[InputFile, Path]]:
        """Yield new and changed files. A file is yielded once more when it stops being busy."""
        for file, path in (found for given in self._paths for found in list_input_files(given)):
            if path in self._skip_until and time.monotonic() < self._skip_until[path]:
                continue
            with suppress(FileNotFoundError):
                stat = path.stat()
                busy = abs(time.time() - stat.st_mtime) < QUIET_SECONDS
                stamp = stat.st_size, stat.st_mtime_ns, busy
                if file.wanted and stat.st_size and self._seen.get(path) != stamp:
                    self._seen[path] = stamp
                    yield replace(file, busy=busy), path
                    cooldown = min(MAX_COOLDOWN_SECONDS, stat.st_size // BYTES_PER_COOLDOWN_SECOND)
                    self._skip_until[path] = time.monotonic() + cooldown
