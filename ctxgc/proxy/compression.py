"""Compressed request bodies. They are forwarded uncompressed."""

import gzip
import zlib
from collections.abc import Callable
from io import BytesIO

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput
from ctxgc.formats.packing import zstd
from ctxgc.request_size import max_request_bytes, too_big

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
    limit = max_request_bytes()
    try:
        data = decode(content, limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise BadInput(f"the body is not valid {encoding}", HEADER) from None
    if len(data) > limit:
        raise too_big(limit, "uncompressed, the request")
    return data
