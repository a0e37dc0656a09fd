"""Noticing which files have changed, and reading what is new in them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctxgc.formats.bookmark import Bookmark, is_json_lines
from ctxgc.formats.files import unreadable
from ctxgc.formats.sources import FileContent, InputFile, list_input_files, unpack_file

QUIET_SECONDS = 120
# A log's records stay in memory for this long after its last change.
REMEMBER_SECONDS = 3_600
# A changed conversation is compared with its session in full. Its file is then skipped for one
# second per this many bytes, so a large log can't hog the processor.
BYTES_PER_COOLDOWN_SECOND = 2**20
MAX_COOLDOWN_SECONDS = 60


@dataclass(slots=True)
class _Watched:
    stamp: tuple[int, int, int] = (0, 0, 0)  # inode, size and time of the last change
    busy: bool = False
    skip_until: float = 0
    bookmark: Bookmark | None = None


class FileWatcher:
    """Polls for changes, because file system events don't work on network and container mounts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._watched: dict[Path, _Watched] = {}

    def changed(self) -> Iterator[FileContent]:
        """Yield new and changed files. A file is yielded once more when it stops being busy."""
        files = {path: file for given in self._paths for file, path in list_input_files(given)}
        self._watched = {path: self._watched.get(path) or _Watched() for path in files}
        for path, watched in self._watched.items():
            if files[path].wanted and time.monotonic() >= watched.skip_until:
                with suppress(FileNotFoundError):
                    yield from _read_if_changed(files[path], path, watched)


def _read_if_changed(file: InputFile, path: Path, watched: _Watched) -> Iterator[FileContent]:
    stat = path.stat()
    age = abs(time.time() - stat.st_mtime)
    stamp, busy = (stat.st_ino, stat.st_size, stat.st_mtime_ns), age < QUIET_SECONDS
    if stat.st_size and (stamp, busy) != (watched.stamp, watched.busy):
        inode, size, _ = watched.stamp
        if stamp != watched.stamp and (inode != stat.st_ino or size >= stat.st_size):
            watched.bookmark = None
        watched.stamp, watched.busy = stamp, busy
        before = watched.bookmark
        yield from _read(replace(file, busy=busy), path, watched)
        only_added = before and before is watched.bookmark and not before.records
        seconds = (stat.st_size - (size if only_added else 0)) // BYTES_PER_COOLDOWN_SECOND
        watched.skip_until = time.monotonic() + min(MAX_COOLDOWN_SECONDS, seconds)
    if age > REMEMBER_SECONDS and watched.bookmark and watched.bookmark.records:
        watched.bookmark = None


def _read(file: InputFile, path: Path, watched: _Watched) -> Iterator[FileContent]:
    try:
        with path.open("rb") as stream:
            if not (watched.bookmark and watched.bookmark.is_valid_for(stream)):
                watched.bookmark = Bookmark() if is_json_lines(stream) else None
            if bookmark := watched.bookmark:
                yield FileContent(file, bookmark.added_bytes(stream, growing=file.busy), bookmark)
                return
    except OSError as error:
        yield FileContent.failing(file, unreadable(error))
        return
    yield from unpack_file(file, path)
