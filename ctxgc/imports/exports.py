"""Exports a session to a file, or to an archive that another installation can import."""

import tempfile
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

from django.db.models import Field, Model, Q, QuerySet

from ctxgc import models
from ctxgc.engine.values import Dialect
from ctxgc.formats import archive
from ctxgc.formats.archive import ArchiveRow
from ctxgc.formats.jsontext import dumps
from ctxgc.models.schema import snapshot
from ctxgc.sessions.history import export_json, export_markdown
from ctxgc.sessions.lookups import get_session

# Model -> lookup path to its session. A table refers only to itself and to earlier tables.
ARCHIVED_TABLES: dict[type[Model], str] = {
    models.Message: "session",
    models.Part: "session",
    models.Summary: "session",
    models.Memory: "session",
    models.Span: "part__session",
    models.Ledger: "session",
    models.Clearing: "session",
    models.Run: "session",
    models.Record: "run__session",
    models.Fact: "run__session",
    models.Revision: "part__session",
    models.FormerValue: "session",
}
# Columns that mean something only in the installation that holds them.
_LOCAL_COLUMNS = (
    *("session", "project", "owner", "token", "policy"),
    *("files_version", "version", "observed", "live", "purging", "claim", "shared"),
)
# Format -> file name suffix.
EXPORT_FORMATS = {
    **{dialect.value: f"-{dialect}.json" for dialect in Dialect},
    "markdown": "-history.md",
    "archive": "-archive.json",
}


def table_name(model: type[Model]) -> str:
    return str(model._meta.model_name)


def archived_fields(model: type[Model]) -> list[Field[Any, Any]]:
    return [field for field in model._meta.fields if field.name not in _LOCAL_COLUMNS]


def archive_rows(session: models.Session) -> Iterator[ArchiveRow]:
    """Call inside `snapshot()`, or the tables may be inconsistent with each other."""
    yield from _rows(models.Policy.objects.filter(id=session.policy_id))
    yield from _rows(models.Session.objects.filter(id=session.id))
    for model, path in ARCHIVED_TABLES.items():
        own = Q(**{path: session})
        if model is models.Clearing:  # clearing the whole log makes a row with no session
            own |= Q(id__in=session.runs.values("clearing"))
        yield from _rows(model._default_manager.filter(own))


def _rows(rows: QuerySet[Any]) -> Iterator[ArchiveRow]:
    names = [field.name for field in archived_fields(rows.model)]
    for row in rows.order_by("pk").values(*names).iterator(100):
        times = {name: v.isoformat() for name, v in row.items() if isinstance(v, datetime)}
        yield ArchiveRow(table_name(rows.model), row | times)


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
