"""The ways in which files are packed: zip, tar, and four kinds of compression."""

import bz2
import gzip
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

from ctxgc.errors import BadInput
from ctxgc.formats.files import CHUNK_BYTES, unreadable

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_MEMBERS = 200_000
CUT_OFF = "the archive is cut off"
ZIP_CUT_OFF = "the zip file is cut off, and can't be read without its end; copy it again"
DAMAGED = "the archive is damaged or cut off"


@dataclass(frozen=True, slots=True)
class Compression:
    suffix: str
    magic: tuple[bytes, ...]
    open: Callable[[IO[bytes]], Any]


COMPRESSIONS = (
    Compression(".gz", (b"\x1f\x8b",), gzip.open),
    Compression(".bz2", tuple(b"BZh%d" % level for level in range(1, 10)), bz2.open),
    Compression(".xz", (b"\xfd7zXZ\x00",), lzma.open),
    Compression(".zst", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
)


@dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    refusal: str = ""  # why it can't be read
    link: bool = False  # it has no content of its own


def first_bytes(stream: IO[bytes]) -> bytes:
    """Enough to tell how the stream is packed. Leaves the stream at its start."""
    start: bytes = getattr(stream, "read1", stream.read)(tarfile.BLOCKSIZE)
    stream.seek(0)
    return start


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(start: bytes) -> bool:
    return start.startswith((b"ustar\x0000", b"ustar  \x00"), 257)


def compression_of(start: bytes) -> Compression | None:
    found = (each for each in COMPRESSIONS if start.startswith(each.magic))
    return None if is_tar(start) else next(found, None)  # a tar archive starts with any name


def zip_members(archive: zipfile.ZipFile) -> list[Member]:
    _check_count(len(archive.infolist()))
    return [
        Member(
            entry.filename,
            entry.file_size,
            partial(archive.open, entry),
            "it is protected by a password; unpack it first" if entry.flag_bits & 1 else "",
        )
        for entry in archive.infolist()
    ]


def tar_members(stream: IO[bytes]) -> tuple[list[Member], bool]:
    """The files up to any damage, and whether the archive is whole."""
    length = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    archive = tarfile.TarFile(fileobj=cast(IO[bytes], _ShortReads(stream)), errors="replace")
    members: list[Member] = []
    try:
        for count, entry in enumerate(archive, 1):
            _check_count(count)
            if entry.size < 0:
                return members, False
            if entry.isdir():
                continue
            # The start of a file that is cut off may hold whole conversations.
            entry.size = min(entry.size, length - entry.offset_data)
            read = cast(Callable[[], IO[bytes]], partial(archive.extractfile, entry))
            refusal = "it is a sparse file; unpack it first" if entry.issparse() else ""
            members.append(Member(entry.name, entry.size, read, refusal, link=not entry.isfile()))
    except tarfile.ReadError:
        return members, False
    stream.seek(archive.offset)  # `tarfile` takes a damaged header for the end
    return members, stream.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)


class _ShortReads:
    """`tarfile` reads a header into memory, however long that claims to be."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK_BYTES:
            raise tarfile.ReadError
        return self._stream.read(size)


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise BadInput(f"it holds more than the limit of {MAX_MEMBERS:,} files")


@contextmanager
def archive_errors_as_bad_input() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BadInput(CUT_OFF) from None
    except NotImplementedError:
        raise BadInput("it is packed in a way that can't be read; unpack it first") from None
    except OSError as error:  # gzip and bzip2 raise it for damage, with no number
        raise unreadable(error) if error.errno else BadInput(DAMAGED) from None
    except (
        *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError),
        *(ValueError, IndexError, OverflowError, RecursionError),  # from a damaged header
    ):
        raise BadInput(DAMAGED) from None
