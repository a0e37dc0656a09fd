"""Find files in folders and archives. No name from an archive is used as a path."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from ctxgc.errors import BadInput
from ctxgc.formats import packing
from ctxgc.formats.bookmark import Bookmark
from ctxgc.formats.files import CHUNK_BYTES, unreadable
from ctxgc.formats.packing import Member, archive_errors_as_bad_input

MAX_FILE_BYTES = 64 * 2**30
MAX_EXPANSION = 500
# Any archive may unpack to this much, however small it is.
MIN_UNPACK_LIMIT = 128 * 2**20
MAX_ARCHIVE_DEPTH = 3

SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".md", ".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tzst"),
    *(compression.suffix for compression in packing.COMPRESSIONS),
)
UNSUPPORTED_FILE = "not named as JSON, Markdown or an archive"
# What the exports of ChatGPT and Claude.ai, Claude Code and Cline keep beside their conversations.
_METADATA_FILES = (
    *("user.json", "users.json", "user_settings.json", "projects.json", "memories.json"),
    *("message_feedback.json", "model_comparisons.json", "shared_conversations.json"),
    *("export_manifest.json", "group_chats.json", "shopping.json", "sora.json"),
    *("*.meta.json", "sessions-index.json"),
    *("ui_messages.json", "task_metadata.json", "context_history.json", "history_item.json"),
)


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file on disk, or in an archive."""

    where: str  # the path to show in reports
    name: str
    wanted: bool = True
    optional: bool = False  # it is no error if this file holds no conversation
    busy: bool = False  # an agent may be in the middle of writing a reply to it
    partial: bool = False  # it is an archive that breaks off after some of its files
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
    bookmark: Bookmark | None = None  # if there is one, the chunks start at it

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
        with archive_errors_as_bad_input():
            start = packing.first_bytes(stream)
            compression = packing.compression_of(start)
            if not (compression or packing.is_tar(start) or packing.is_zip(start)):
                yield FileContent(file, self._chunks(stream))
            elif depth == MAX_ARCHIVE_DEPTH:
                raise BadInput(f"archives are nested more than {MAX_ARCHIVE_DEPTH} deep")
            elif compression:
                with compression.open(stream) as inner:
                    if packing.is_tar(packing.first_bytes(inner)):  # one level, as zip is
                        yield from self._tar(file, inner, depth + 1, packed=True)
                    else:
                        plain = replace(file, name=file.name.removesuffix(compression.suffix))
                        yield from self.sources(plain, inner, depth + 1)
            elif packing.is_tar(start):
                yield from self._tar(file, stream, depth + 1, packed=bool(depth))
            else:
                yield from self._zip(file, stream, depth + 1, packed=bool(depth))

    def _zip(
        self, file: InputFile, stream: IO[bytes], depth: int, *, packed: bool
    ) -> Iterator[FileContent]:
        with ExitStack() as stack:
            if packed:  # seeking in packed data is slow
                chunks, stream = self._chunks(stream), stack.enter_context(tempfile.TemporaryFile())
                stream.writelines(chunks)
            if not zipfile.is_zipfile(stream):  # it looks only for the record that ends the file
                raise BadInput(packing.ZIP_CUT_OFF)
            members = packing.zip_members(stack.enter_context(zipfile.ZipFile(stream)))
            yield from self._members(file, members, depth)

    def _tar(
        self, file: InputFile, stream: IO[bytes], depth: int, *, packed: bool
    ) -> Iterator[FileContent]:
        """Unlike a zip archive, one that is cut off still has the files that came before."""
        fault = ""
        with ExitStack() as stack:
            if packed:
                chunks, stream = self._chunks(stream), stack.enter_context(tempfile.TemporaryFile())
                try:
                    stream.writelines(chunks)
                except BadInput as error:
                    if (fault := error.cause) != packing.CUT_OFF:
                        raise
            members, whole = packing.tar_members(stream)
            fault = fault or ("" if whole else packing.DAMAGED)
            yield from self._members(file, members, depth, fault, counted=packed)

    def _members(
        self,
        outer: InputFile,
        members: list[Member],
        depth: int,
        fault: str = "",
        *,
        counted: bool = False,
    ) -> Iterator[FileContent]:
        """`counted` says that their bytes have been counted towards the limit already."""
        files = [
            (InputFile.found_in_folder(f"{outer.where}/{path}", inner), member)
            for path, inner, member in _visible_members(members)
        ]
        sizes = [member.size for file, member in files if file.wanted and not member.link]
        if not sizes:
            raise BadInput(fault or "the archive holds no JSON or Markdown file")
        self._bytes_left += sum(sizes) * counted
        self.check(sum(sizes))
        for file, member in files:
            try:
                if member.link:
                    raise BadInput("it is a link or a device, and not a file")
                if member.refusal or not file.wanted:
                    raise BadInput(member.refusal if file.wanted else UNSUPPORTED_FILE)
                with archive_errors_as_bad_input(), member.open() as inner:
                    yield from self.sources(file, inner, depth)
            except BadInput as error:
                failed = replace(file, optional=file.optional or member.link)
                yield FileContent.failing(failed, error)
        if fault:
            yield FileContent.failing(replace(outer, partial=True), BadInput(fault))

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        # Unlike `read`, `read1` returns the data before the cut in a truncated archive.
        read = getattr(stream, "read1", stream.read)
        with archive_errors_as_bad_input():
            while chunk := read(CHUNK_BYTES):
                self.check(len(chunk))
                self._bytes_left -= len(chunk)
                self._on_read()
                yield chunk


def _visible_members(members: list[Member]) -> list[tuple[PurePosixPath, PurePosixPath, Member]]:
    """The members that aren't hidden, each with its path, whole and below the shared folder.

    A folder that holds them all, like `.claude`, hides none.
    """
    files = [
        (path, member)
        for member in members
        if not (name := member.name.replace("\\", "/")).endswith("/")
        and "__MACOSX" not in (path := PurePosixPath(name)).parts
        and not path.name.startswith("._")  # macOS's tar puts one beside each file and folder
    ]
    levels = zip(*(path.parent.parts for path, _ in files), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        (path, PurePosixPath(*path.parts[shared:]), member)
        for path, member in files
        if not _is_hidden(path.parts[shared:])
    ]


def _is_hidden(names: tuple[str, ...]) -> bool:
    return any(name == "__MACOSX" or (name[0] == "." and name != "..") for name in names)
