"""Find a string wherever it is stored: in messages, and in every other text or JSON column."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.db.models import Field, JSONField, Model, QuerySet, TextField

from ctxgc import models
from ctxgc.models.fields import AnyJSONField
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.messages import StoredMessage
from ctxgc.purge.text.scrubbing import (
    contains_match,
    scrub,
    scrub_envelope,
    scrub_values,
    searchable_texts,
)
from ctxgc.sessions.heap import load_messages
from ctxgc.sessions.lookups import batches

MESSAGES_PER_BATCH = 200

# Model -> lookup path to its session. Models with a `session` field are found automatically.
_SESSION_PATHS: dict[type[Model], str] = {
    models.Session: "id",
    models.Record: "run__session",
    models.Fact: "run__session",
}
# These are rewritten along with their messages, or hold only ids and numbers.
_SKIPPED_MODELS = (
    *(models.Message, models.Revision, models.SearchEntry, models.Ledger),
    *(models.Trial, models.Preset, models.Ban),
)
_SKIPPED_COLUMNS = {
    models.Part: ("text", "body", "fields", "tool", "call_id", "hint", "stub"),
    models.Record: ("stub",),
    models.Session: ("open_calls",),
    models.Run: ("concessions",),
    models.Experiment: ("sessions",),
    models.Purge: ("sessions", "actor", "lifted_by"),
}
_SEARCHED_CHAR_FIELDS = {LogEntry: ("object_repr",), models.Policy: ("description",)}
# JSON that clients supplied, in which keys and numbers are searched too.
_SCRUBBERS = {
    (models.Session, "tools"): scrub,
    (models.Session, "envelope"): scrub_envelope,
    (models.FormerValue, "value"): scrub_envelope,
}
# A count labelled "sessions" would read as the number of sessions changed, not of their own rows.
_LABELS = {LogEntry: "admin log entries", models.Session: "session details"}

Changes = dict[str, Any]


def load_stored_messages(
    session: models.Session, numbers: Iterable[int]
) -> Iterator[StoredMessage]:
    for batch in batches(numbers):
        rows = session.messages.filter(number__in=batch)
        stored = {row[0]: row[1:] for row in rows.values_list("number", "raw", "source", "reply")}
        earlier: defaultdict[int, list[str]] = defaultdict(list)
        revisions = models.Revision.objects.filter(part__message__in=rows).order_by("number")
        for part, text in revisions.values_list("part__number", "text"):
            earlier[part].append(text)
        for message in load_messages(models.Part.objects.filter(message__in=rows)):
            texts = {
                n: tuple(earlier[p.id]) for n, p in enumerate(message.parts) if p.id in earlier
            }
            yield StoredMessage(message, *stored[message.id], texts)


def message_batches(session: models.Session) -> Iterator[range]:
    """The session's message numbers, in batches."""
    end = session.message_count + 1
    return (
        range(at, min(at + MESSAGES_PER_BATCH, end)) for at in range(1, end, MESSAGES_PER_BATCH)
    )


def messages_containing(
    session: models.Session, numbers: Iterable[int], finder: StringFinder
) -> list[StoredMessage]:
    return [
        held
        for held in load_stored_messages(session, numbers)
        if contains_match(held.contents(), finder)
    ]


def rows_of_session(session_id: str) -> Iterator[QuerySet[Any]]:
    for model in _searched_models():
        if path := _session_path(model):
            yield model._base_manager.filter(**{path: session_id})
    yield admin_entries(session_id)


def sessions_in(project: str | None) -> QuerySet[models.Session]:
    return models.Session.objects.filter(**{"project": project} if project else {})


def rows_outside_sessions(project: str | None) -> Iterator[QuerySet[Any]]:
    """Given a project, only its own: not policies or the admin's log, which all projects share."""
    if project is None:
        yield LogEntry.objects.all()
    for model in _searched_models():
        rows = model._base_manager.all()
        if project is not None:
            if not (to_project := _project_path(model)):
                continue
            rows = rows.filter(**{to_project: project})
        if not (path := _session_path(model)):
            yield rows
        elif path == "session" and model._meta.get_field(path).null:
            yield rows.filter(session=None)


def admin_entries(session_id: str) -> QuerySet[LogEntry]:
    return LogEntry.objects.filter(content_type__model="session", object_id=session_id)


def scrubbed_rows(rows: QuerySet[Any], finder: StringFinder) -> Iterator[tuple[Any, Changes]]:
    """For each row that contains the string, yield its id and its scrubbed column values."""
    fields = _searched_fields(rows.model)
    for id, *values in rows.values_list("pk", *(f.name for f in fields)).iterator(500):
        if not finder.find_with_ellipses("\0".join(searchable_texts(values))):
            continue
        changes = {}
        for field, value in zip(fields, values, strict=True):
            new = _SCRUBBERS.get((rows.model, field.name), scrub_values)(value, finder)
            if new != value:
                changes[field.name] = new[: field.max_length] if field.max_length else new
        if changes:
            yield id, changes


def model_label(model: type[Model]) -> str:
    return _LABELS.get(model, str(model._meta.verbose_name_plural))


def _searched_models() -> list[type[Model]]:
    ours = apps.get_app_config("ctxgc").get_models()
    return [model for model in ours if model not in _SKIPPED_MODELS and _searched_fields(model)]


def _session_path(model: type[Model]) -> str | None:
    direct = any(field.name == "session" for field in model._meta.fields)
    return _SESSION_PATHS.get(model, "session" if direct else None)


def _project_path(model: type[Model]) -> str | None:
    """The lookup path to a row's project, through the rows that it can't be without."""
    if any(field.name == "project" for field in model._meta.fields):
        return "project"
    for field in model._meta.fields:
        if field.related_model and not field.null and (rest := _project_path(field.related_model)):
            return f"{field.name}__{rest}"
    return None


def _searched_fields(model: type[Model]) -> list[Field[Any, Any]]:
    return [
        field
        for field in model._meta.fields
        if field.name in _SEARCHED_CHAR_FIELDS.get(model, ())
        or (
            isinstance(field, TextField | JSONField | AnyJSONField)
            and field.name not in ("object_id", *_SKIPPED_COLUMNS.get(model, ()))
        )
    ]
