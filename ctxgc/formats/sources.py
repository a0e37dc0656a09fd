"""Find files in folders, zip archives and gzip. No name from an archive is used as a path."""

import gzip
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, cast

from ctxgc.errors import BadInput
from ctxgc.formats.files import CHUNK_BYTES, unreadable

MAX_FILE_BYTES = 64 * 2**30
MAX_EXPANSION = 500
# Any archive may unpack to this much, however small it is.
MIN_UNPACK_LIMIT = 128 * 2**20
MAX_MEMBERS = 200_000
MAX_ARCHIVE_DEPTH = 3

SUFFIXES = (".json", ".jsonl", ".ndjson", ".md", ".zip", ".gz")
UNSUPPORTED_FILE = f"not a {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} file"
# What the exports of ChatGPT and Claude.ai, Claude Code and Cline keep beside their conversations.
_METADATA_FILES = (
    *("user.json", "users.json", "user_settings.json", "projects.json", "memories.json"),
    *("message_feedback.json", "model_comparisons.json", "shared_conversations.json"),
    *("export_manifest.json", "group_chats.json", "shopping.json", "sora.json"),
    *("*.meta.json", "sessions-index.json"),
    *("ui_messages.json", "task_metadata.json", "context_history.json", "history_item.json"),
)
_ZIP_MAGIC, _GZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_TAR_MAGIC, _TAR_MAGIC_OFFSET = (b"ustar\x0000", b"ustar  \x00"), 257


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file on disk, or in an archive."""

    where: str  # the path to show in reports
    name: str
    wanted: bool = True
    optional: bool = False  # it is no error if this file holds no conversation
    busy: bool = False  # an agent may be in the middle of writing a reply to it
    subfolders: tuple[str, ...] = ()  # below the folder or archive that was given

    @classmethod
    def found_in_folder(cls, where: str, path: PurePath) -> "InputFile":
        """A file that was found in a folder or an archive, at this relative `path`."""
        wanted = path.suffix.lower() in SUFFIXES
        notes = path.suffix.lower() == ".md" and path.name not in ("history.md", "summary.md")
        optional = not wanted or notes or any(map(path.match, _METADATA_FILES))
        return cls(where, path.name, wanted, optional, subfolders=path.parent.parts)


@dataclass(frozen=True, slots=True)
class FileContent:
    """A file with its bytes, which must be read before the next source is asked for."""

    file: InputFile
    chunks: Iterator[bytes]

    @classmethod
    def failing(cls, file: InputFile, error: BadInput) -> "FileContent":
        """A source that raises `error` when it is read."""

        def read() -> bytes:
            raise error

        return cls(file, iter(read, b""))


def list_input_files(path: Path) -> list[tuple[InputFile, Path]]:
    """The file itself, or those in the folder that are not hidden."""
    if not path.is_dir():
        return [(InputFile(str(path), path.name), path)]
    inside = (f for f in sorted(path.rglob("*")) if not _is_hidden(f.relative_to(path).parts))
    files = (file for file in inside if file.is_file())
    return [(InputFile.found_in_folder(str(file), file.relative_to(path)), file) for file in files]


def unpack_file(
    file: InputFile, origin: Path | IO[bytes], on_progress: Callable[[float], None] = lambda _: None
) -> Iterator[FileContent]:
    """Yield the file, or each file packed in it. `on_progress` gets the fraction read so far."""
    if not file.wanted:
        yield FileContent.failing(file, BadInput(UNSUPPORTED_FILE))
        return
    try:
        with _open_seekable(origin) as stream:
            size = os.fstat(stream.fileno()).st_size
            unpacker = _Unpacker(size, lambda: on_progress(stream.tell() / max(1, size)))
            unpacker.check(size)
            yield from unpacker.sources(file, stream)
    except OSError as error:
        yield FileContent.failing(file, unreadable(error))
    except BadInput as error:
        yield FileContent.failing(file, error)


@contextmanager
def _open_seekable(origin: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """A pipe is copied first, because a zip archive is read from its end."""
    with origin.open("rb") if isinstance(origin, Path) else origin as stream:
        if isinstance(origin, Path) and stream.seekable():
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


class _Unpacker:
    """Unpacks one file on disk, and limits the total size of what comes out of it."""

    def __init__(self, size: int, on_read: Callable[[], None]) -> None:
        self._bytes_left = min(MAX_FILE_BYTES, max(MIN_UNPACK_LIMIT, size * MAX_EXPANSION))
        self._on_read = on_read

    def check(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise BadInput(f"larger than the limit of {MAX_FILE_BYTES // 2**30} GB")
        if size > self._bytes_left:
            raise BadInput(f"it unpacks to over {MAX_EXPANSION} times its size, the limit")

    def sources(self, file: InputFile, stream: IO[bytes], depth: int = 0) -> Iterator[FileContent]:
        with _archive_errors_as_bad_input():
            start = stream.read(4)
            stream.seek(0)
            if not start.startswith((*_ZIP_MAGIC, _GZIP_MAGIC)):
                yield FileContent(file, _reject_tar(self._chunks(stream)))
            elif depth == MAX_ARCHIVE_DEPTH:
                raise BadInput(f"archives are nested more than {MAX_ARCHIVE_DEPTH} deep")
            elif start.startswith(_GZIP_MAGIC):
                with gzip.GzipFile(fileobj=stream, mode="rb") as inner:
                    plain = replace(file, name=file.name.removesuffix(".gz"))
                    yield from self.sources(plain, cast(IO[bytes], inner), depth + 1)
            elif depth:
                with tempfile.TemporaryFile() as copy:  # seeking in packed data is slow
                    copy.writelines(self._chunks(stream))
                    yield from self._members(file, copy, depth + 1)
            else:
                yield from self._members(file, stream, depth + 1)

    def _members(self, outer: InputFile, stream: IO[bytes], depth: int) -> Iterator[FileContent]:
        with zipfile.ZipFile(stream) as archive:
            if len(archive.infolist()) > MAX_MEMBERS:
                raise BadInput(f"it holds more than the limit of {MAX_MEMBERS:,} files")
            members = [
                (InputFile.found_in_folder(f"{outer.where}/{path}", inner), member)
                for path, inner, member in _visible_members(archive.infolist())
            ]
            if not any(file.wanted for file, _ in members):
                raise BadInput("the archive holds no JSON or Markdown file")
            self.check(sum(member.file_size for file, member in members if file.wanted))
            for file, member in members:
                try:
                    if not file.wanted:
                        raise BadInput(UNSUPPORTED_FILE)
                    if member.flag_bits & 1:
                        raise BadInput("it is protected by a password; unpack it first")
                    with _archive_errors_as_bad_input(), archive.open(member) as inner:
                        yield from self.sources(file, inner, depth)
                except BadInput as error:
                    yield FileContent.failing(file, error)

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        # Unlike `read`, `read1` returns the data before the cut in a truncated archive.
        read = getattr(stream, "read1", stream.read)
        with _archive_errors_as_bad_input():
            while chunk := read(CHUNK_BYTES):
                self.check(len(chunk))
                self._bytes_left -= len(chunk)
                self._on_read()
                yield chunk


def _reject_tar(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Refuse a tar archive, whose logs would be read as one log with damaged lines in it."""
    first = next(chunks, b"")
    if first.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET):
        raise BadInput("it is a tar archive; unpack it first, and import the folder")
    yield first
    yield from chunks


def _visible_members(
    members: list[zipfile.ZipInfo],
) -> list[tuple[PurePosixPath, PurePosixPath, zipfile.ZipInfo]]:
    """The members that aren't hidden, each with its path, whole and below the shared folder.

    A folder that holds them all, like `.claude`, hides none.
    """
    files = [
        (path, member)
        for member in members
        if not (name := member.filename.replace("\\", "/")).endswith("/")
        and "__MACOSX" not in (path := PurePosixPath(name)).parts
    ]
    levels = zip(*(path.parent.parts for path, _ in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        (path, PurePosixPath(*path.parts[shared:]), member)
        for path, member in files
        if not _is_hidden(path.parts[shared:])
    ]


@contextmanager
def _archive_errors_as_bad_input() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BadInput("the archive is cut off") from None
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, ValueError):
        raise BadInput("the archive is damaged or cut off") from None
    except NotImplementedError:
        raise BadInput("it is packed in a way that can't be read; unpack it first") from None
    except OSError as error:
        raise unreadable(error) from None


def _is_hidden(names: tuple[str, ...]) -> bool:
    return any(name == "__MACOSX" or (name[0] == "." and name != "..") for name in names)
