"""CSV downloads."""

import csv
import io
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from ctxgc.formats.jsontext import dumps
from ctxgc.sessions.lookups import BATCH_SIZE
from ctxgc.web.transcript.markup import visible

_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
_CHUNK_CHARS = 65_536


def csv_response(
    name: str, rows: QuerySet[Any], columns: Mapping[str, str]
) -> StreamingHttpResponse:
    """Stream the rows as CSV. `columns` maps each heading to a field's name."""
    return StreamingHttpResponse(
        _chunks(rows, columns),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


async def _chunks(rows: QuerySet[Any], columns: Mapping[str, str]) -> AsyncIterator[str]:
    """Async, because under ASGI Django reads a plain iterator to its end before sending any."""
    buffer = io.StringIO()
    buffer.write("\ufeff")  # without it, Excel does not read UTF-8
    # Quote all text, so that a spreadsheet that splits at semicolons can't find a formula in it.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    async for row in rows.values(*columns.values()).aiterator(BATCH_SIZE):
        writer.writerow([_cell(row[field]) for field in columns.values()])
        if buffer.tell() >= _CHUNK_CHARS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    if isinstance(value, dict):
        return dumps(value) if value else ""
    if not isinstance(value, str):
        return value
    text = visible(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
