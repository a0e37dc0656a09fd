"""Read everything stored about a session as rows that another installation can import."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Field, Model, Q, QuerySet

from ctxgc import models
from ctxgc.formats.archive import ArchiveRow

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
    *("session", "owner", "token", "policy"),
    *("files_version", "version", "observed", "live", "purging"),
)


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
