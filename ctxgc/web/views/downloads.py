"""A session as a file."""

from collections.abc import AsyncIterator
from typing import IO

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from ctxgc.errors import NotFound
from ctxgc.formats.files import CHUNK_BYTES
from ctxgc.queries.exports import EXPORT_FORMATS, export_to_file


@require_safe
def download(request: HttpRequest, id: str, format: str) -> StreamingHttpResponse:
    if format not in EXPORT_FORMATS:
        raise NotFound(f"choose a format from {', '.join(EXPORT_FORMATS)}")
    return StreamingHttpResponse(
        _chunks(export_to_file(id, format)),
        content_type="text/markdown; charset=utf-8" if format == "markdown" else "application/json",
        headers={
            "Content-Disposition": content_disposition_header(True, id + EXPORT_FORMATS[format])
        },
    )


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
