"""Compressed request bodies. They are forwarded uncompressed."""

import gzip
import sys
import zlib
from collections.abc import Callable
from io import BytesIO

from django.conf import settings

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, TooBig

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEADER = "Content-Encoding"


def _inflate(content: bytes, size: int) -> bytes:
    decoder = zlib.decompressobj()
    data = decoder.decompress(content, size)
    if len(data) < size and not decoder.eof:
        raise EOFError
    return data


# Each gives no more than `size` bytes, however much the content would expand to.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": lambda content, size: gzip.GzipFile(fileobj=BytesIO(content)).read(size),
    "deflate": _inflate,
    "zstd": lambda content, size: zstd.ZstdFile(BytesIO(content)).read(size),
}


def decompress(content: bytes, encoding: str) -> bytes:
    """The limit on a request's size holds for the result too."""
    if (decode := _DECODERS.get(encoding)) is None:
        raise BadInput(f"{shorten(encoding, 40)!r} is not one of {', '.join(_DECODERS)}", HEADER)
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
    try:
        data = decode(content, limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise BadInput(f"the body is not valid {encoding}", HEADER) from None
    if len(data) > limit:
        raise TooBig(f"uncompressed, the request is over the limit of {limit // 2**20} MB")
    return data
