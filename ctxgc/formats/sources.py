"""The files to read, in folders, zip archives and gzip. No name in an archive becomes a path."""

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

LARGEST_FILE = 64 * 2**30
MOST_EXPANSION = 500
# However small an archive is, it may hold this much.
LEAST_ALLOWANCE = 128 * 2**20
MOST_MEMBERS = 200_000
DEEPEST_ARCHIVE = 3

SUFFIXES = (".json", ".jsonl", ".ndjson", ".md", ".zip", ".gz")
UNWANTED = f"not a {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} file"
# What the exports of ChatGPT and Claude.ai, and Claude Code, keep beside their conversations.
_COMPANIONS = (
    *("user.json", "users.json", "user_settings.json", "projects.json", "memories.json"),
    *("message_feedback.json", "model_comparisons.json", "shared_conversations.json"),
    *("export_manifest.json", "group_chats.json", "shopping.json", "sora.json"),
    *("*.meta.json", "sessions-index.json"),
)
_ZIP, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_TAR, _TAR_AT = (b"ustar\x0000", b"ustar  \x00"), 257


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk, or in an archive."""

    where: str  # for people to find it by
    name: str
    wanted: bool = True
    optional: bool = False  # it lay among others, and it is no fault if it holds no conversation
    busy: bool = False  # an agent may be in the middle of writing a reply to it

    @classmethod
    def among_others(cls, where: str, path: PurePath) -> "File":
        wanted = path.suffix.lower() in SUFFIXES
        notes = path.suffix.lower() == ".md" and path.name not in ("history.md", "summary.md")
        return cls(
            where, path.name, wanted, not wanted or notes or any(map(path.match, _COMPANIONS))
        )


@dataclass(frozen=True, slots=True)
class Source:
    """A file with its bytes, which must be read before the next source is asked for."""

    file: File
    chunks: Iterator[bytes]

    @classmethod
    def failing(cls, file: File, error: BadInput) -> "Source":
        def read() -> bytes:
            raise error

        return cls(file, iter(read, b""))


def files_in(path: Path) -> list[tuple[File, Path]]:
    """The file itself, or those in the folder that are not hidden."""
    if not path.is_dir():
        return [(File(str(path), path.name), path)]
    inside = (f for f in sorted(path.rglob("*")) if not _hidden(f.relative_to(path).parts))
    return [(File.among_others(str(file), file), file) for file in inside if file.is_file()]


def sources_in(
    file: File, origin: Path | IO[bytes], on_progress: Callable[[float], None] = lambda _: None
) -> Iterator[Source]:
    """`on_progress` is told the share of the file that has been read."""
    if not file.wanted:
        yield Source.failing(file, BadInput(UNWANTED))
        return
    try:
        with _opened(origin) as stream:
            size = os.fstat(stream.fileno()).st_size
            unpacking = _Unpacking(size, lambda: on_progress(stream.tell() / max(1, size)))
            unpacking.check(size)
            yield from unpacking.sources(file, stream)
    except OSError as error:
        yield Source.failing(file, unreadable(error))
    except BadInput as error:
        yield Source.failing(file, error)


@contextmanager
def _opened(origin: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """A pipe is copied first, because a zip archive is read from its end."""
    with origin.open("rb") if isinstance(origin, Path) else origin as stream:
        if isinstance(origin, Path) and stream.seekable():
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


class _Unpacking:
    """One file on disk, and how much all that is packed in it may come to."""

    def __init__(self, size: int, on_read: Callable[[], None]) -> None:
        self._left = min(LARGEST_FILE, max(LEAST_ALLOWANCE, size * MOST_EXPANSION))
        self._on_read = on_read

    def check(self, size: int) -> None:
        if size > LARGEST_FILE:
            raise BadInput(f"larger than the limit of {LARGEST_FILE // 2**30} GB")
        if size > self._left:
            raise BadInput(f"it unpacks to over {MOST_EXPANSION} times its size, the limit")

    def sources(self, file: File, stream: IO[bytes], depth: int = 0) -> Iterator[Source]:
        with _damage_named():
            start = stream.read(4)
            stream.seek(0)
            if not start.startswith((*_ZIP, _GZIP)):
                yield Source(file, _unless_tar(self._chunks(stream)))
            elif depth == DEEPEST_ARCHIVE:
                raise BadInput(f"archives are nested more than {DEEPEST_ARCHIVE} deep")
            elif start.startswith(_GZIP):
                with gzip.GzipFile(fileobj=stream, mode="rb") as inner:
                    plain = replace(file, name=file.name.removesuffix(".gz"))
                    yield from self.sources(plain, cast(IO[bytes], inner), depth + 1)
            elif depth:
                with tempfile.TemporaryFile() as copy:  # seeking in packed data is slow
                    copy.writelines(self._chunks(stream))
                    yield from self._members(file, copy, depth + 1)
            else:
                yield from self._members(file, stream, depth + 1)

    def _members(self, outer: File, stream: IO[bytes], depth: int) -> Iterator[Source]:
        with zipfile.ZipFile(stream) as archive:
            if len(archive.infolist()) > MOST_MEMBERS:
                raise BadInput(f"it holds more than the limit of {MOST_MEMBERS:,} files")
            members = [
                (File.among_others(f"{outer.where}/{path}", path), member)
                for path, member in _visible(archive.infolist())
            ]
            if not any(file.wanted for file, _ in members):
                raise BadInput("the archive holds no JSON or Markdown file")
            self.check(sum(member.file_size for file, member in members if file.wanted))
            for file, member in members:
                try:
                    if not file.wanted:
                        raise BadInput(UNWANTED)
                    if member.flag_bits & 1:
                        raise BadInput("it is protected by a password; unpack it first")
                    with _damage_named(), archive.open(member) as inner:
                        yield from self.sources(file, inner, depth)
                except BadInput as error:
                    yield Source.failing(file, error)

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        # Unlike `read`, this gives up what came before the cut in a packed file.
        read = getattr(stream, "read1", stream.read)
        with _damage_named():
            while chunk := read(CHUNK_BYTES):
                self.check(len(chunk))
                self._left -= len(chunk)
                self._on_read()
                yield chunk


def _unless_tar(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Its logs would be read as one, with a damaged line between them."""
    first = next(chunks, b"")
    if first.startswith(_TAR, _TAR_AT):
        raise BadInput("it is a tar archive; unpack it first, and import the folder")
    yield first
    yield from chunks


def _visible(members: list[zipfile.ZipInfo]) -> list[tuple[PurePosixPath, zipfile.ZipInfo]]:
    """As in a folder, a file is not hidden by what all of them lie in, such as `.claude`."""
    files = [
        (path, member)
        for member in members
        if not (name := member.filename.replace("\\", "/")).endswith("/")
        and "__MACOSX" not in (path := PurePosixPath(name)).parts
    ]
    levels = zip(*(path.parent.parts for path, _ in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [(path, member) for path, member in files if not _hidden(path.parts[shared:])]


@contextmanager
def _damage_named() -> Iterator[None]:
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


def _hidden(steps: tuple[str, ...]) -> bool:
    return any(step == "__MACOSX" or (step[0] == "." and step != "..") for step in steps)
