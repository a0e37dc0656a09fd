"""Export a session to a file."""

import tempfile
from typing import IO

from ctxgc.engine.values import Dialect
from ctxgc.formats import archive
from ctxgc.formats.jsontext import dumps
from ctxgc.queries.archive import archive_rows
from ctxgc.queries.history import export_json, export_markdown
from ctxgc.queries.lookups import get_session
from ctxgc.queries.schema import snapshot

# Format -> file name suffix.
EXPORT_FORMATS = {
    **{dialect.value: f"-{dialect}.json" for dialect in Dialect},
    "markdown": "-history.md",
    "archive": "-archive.json",
}


def export_to_file(session_id: str, format: str, *, revised: bool = False) -> IO[bytes]:
    """A temporary file, so that a slow reader holds no snapshot open. The caller closes it."""
    session, file = get_session(session_id), tempfile.TemporaryFile()  # noqa: SIM115
    if format == "archive":
        with snapshot():
            lines = archive.render(archive_rows(get_session(session_id)))
            file.writelines(line.encode() for line in lines)
    elif format == "markdown":
        text = export_markdown(session, revised=revised)
        file.write(text.removesuffix("\n").encode(errors="replace") + b"\n")
    else:
        body = export_json(session, Dialect(format), revised=revised)
        file.write(dumps(body, indent=2).encode() + b"\n")
    file.seek(0)
    return file
