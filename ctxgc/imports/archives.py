"""Making a session from its archive, exactly as it was."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import groupby
from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, transaction
from django.db.models import CharField, DateTimeField, Field, Model, TextField

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import DEFAULT_POLICY, read_policy
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.archive import Archive, ArchiveRow
from ctxgc.formats.jsontext import dumps
from ctxgc.imports.adoption import adopt_children
from ctxgc.imports.exports import ARCHIVED_TABLES, archived_fields, table_name
from ctxgc.models import Policy, Session, User
from ctxgc.models.token import UserInProject, owner_fields, project_name_of
from ctxgc.search.indexing import index_parts, index_summary
from ctxgc.sessions.bulk_sql import insert_with_sql
from ctxgc.sessions.coverage import make_newest
from ctxgc.sessions.hooks import SearchablePart, hooks
from ctxgc.sessions.lookups import BATCH_SIZE, batches, get_policy, is_valid_id
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.resending.rehash import rehash
from ctxgc.sessions.settings_log import can_be_undone

_MODELS = {table_name(model): model for model in ARCHIVED_TABLES}
# For each table, the id here of each id in the archive.
Ids = defaultdict[type[Model], dict[int, int]]


@transaction.atomic
def unpack(archive: Archive, owner: User | UserInProject) -> tuple[Session, int]:
    """The session, and how many messages were added: none if it is here already."""
    policy = _columns(Policy, next(archive.rows, None))
    columns = _columns(Session, next(archive.rows, None))
    if "ceiling_reserve" not in columns:
        _upgrade(policy, columns)
    own = columns.get("id", "")
    project = project_name_of(owner)
    columns["id"], present = _id_for(columns, project)
    if present:
        return present, 0
    rows = hooks.screen_archive(project, own, columns, archive.rows)
    pointers = {name: columns.pop(name, None) for name in ("summary", "last_run")}
    ids: Ids = defaultdict(dict)
    try:
        session = _session(columns, policy, owner)
        for table, its_rows in groupby(rows, lambda row: row.table):
            _insert(session, table, its_rows, ids)
    except (IntegrityError, DataError, OverflowError):
        raise BadInput("the archive's rows contradict each other") from None
    for name, id in pointers.items():
        setattr(session, f"{name}_id", _local(Session._meta.get_field(name), id, ids))
    if session.rebuilding:  # its job is not in the archive, so the summary in the payload stands
        session.rebuilding = False
        make_newest(session, session.last_run.summary if session.last_run else None)
    rehash(session)  # the first release's hashes compare too little
    session.save(update_fields=[*pointers, "rebuilding", "chain", "key"])
    _check(session)
    for parts in batches(_parts_to_index(session)):
        index_parts(session, (SearchablePart.of(part, part.text) for part in parts))
    for summary in session.summaries.all():
        index_summary(session, summary)
    adopt_children(owner, [session])
    return session, session.message_count


def _upgrade(policy: dict[str, Any], session: dict[str, Any]) -> None:
    """Does to an archive of the first release what the migrations do to its database."""
    session.pop("ceiling", None)  # no answered request has confirmed such a limit
    settings = policy.get("settings") if policy.get("name") == "restart" else None
    if isinstance(settings, dict) and settings.get("trigger_messages") == 40:
        settings["trigger_messages"] = 41


def _id_for(columns: Mapping[str, Any], project: str) -> tuple[str, Session | None]:
    """Its own id, unless that is taken by the same session in another state or project."""
    own = columns.get("id", "")
    if not is_valid_id(own):
        raise BadInput("the session's id must be letters and digits")
    # Not by the chain: an id made of that would let text be guessed after a purge.
    id, state = (
        own,
        {name: columns.get(name) for name in ("appended", "message_count", "run_count")},
    )
    while taken := Session.objects.filter(id=id).first():
        same = all(getattr(taken, name) == value for name, value in state.items())
        if same and taken.project_id == project:
            return id, taken
        id = "s" + _digest([id, *map(str, state.values())])[:11]
    return id, None


def _policy(columns: Mapping[str, Any], owner: User) -> tuple[Policy, dict[str, Any]]:
    """A policy here, and the overrides with which it comes to the archive's.

    None is ever changed. Only an admin adds one: a sibling, if its name has other settings here.
    """
    name, settings = columns.get("name", ""), columns.get("settings")
    if not (name and isinstance(settings, dict)):
        raise BadInput("the policy has no name or no settings")
    wanted = read_policy(settings).model_dump(mode="json")
    if not owner.is_staff:
        policy = Policy.objects.filter(name=name).first() or get_policy(DEFAULT_POLICY)
        here = read_policy(policy.settings).model_dump(mode="json")
        return policy, {key: value for key, value in wanted.items() if value != here[key]}
    fresh = {"settings": settings, "description": columns.get("description", "")}
    while True:
        policy, _ = Policy.objects.get_or_create(name=name, defaults=fresh)
        if policy.settings == settings:
            return policy, {}
        name = f"{columns['name'][:56]}-{_digest([name, settings])[:6]}"


def _session(
    columns: dict[str, Any], policy_columns: Mapping[str, Any], owner: User | UserInProject
) -> Session:
    policy, overrides = _policy(policy_columns, owner if isinstance(owner, User) else owner.user)
    parent = Session.objects.filter(
        project=project_name_of(owner), id=str(columns.pop("parent", None))
    ).first()
    session = Session(**columns, **owner_fields(owner), policy=policy, parent=parent)
    if parent is None:
        session.relation = ""
    if not (isinstance(session.settings, dict) and isinstance(session.overrides, dict)):
        raise BadInput("the session's settings must be an object")
    session.overrides = overrides | session.overrides
    if not (isinstance(session.tags, list) and all(isinstance(t, str) for t in session.tags)):
        raise BadInput("the session's tags must be a list of texts")
    read_policy(policy.settings, session.overrides)
    session.save(force_insert=True)
    return session


def _insert(session: Session, table: str, rows: Iterable[ArchiveRow], ids: Ids) -> None:
    if (model := _MODELS.get(table)) is None:
        raise BadInput(f"the archive has an unknown table, {shorten(table, 40)!r}")
    links = [field for field in archived_fields(model) if field.is_relation]
    own = {"session_id": session.id} if ARCHIVED_TABLES[model] == "session" else {}
    # A row may need the id of the one before it.
    chained = any(field.related_model is model for field in links)
    for batch in ([row] for row in rows) if chained else batches(rows):
        made = []
        for row in batch:
            columns = _columns(model, row)
            for field in links:
                columns[field.attname] = _local(field, columns.pop(field.name, None), ids)
            made.append((columns.pop("id", None), columns | own))
        new = insert_with_sql(model, [columns for _, columns in made])
        ids[model].update(zip((id for id, _ in made), new, strict=True))


def _local(field: Any, id: int | None, ids: Ids) -> int | None:
    if id is not None and id not in ids[field.related_model]:
        raise BadInput(f"the archive refers to a {field.name} that it does not hold")
    return None if id is None else ids[field.related_model][id]


def _columns(model: type[Model], row: ArchiveRow | None) -> dict[str, Any]:
    """A column that is missing was added since, and takes its default."""
    if row is None or row.table != table_name(model):
        raise BadInput(f"the archive has no {table_name(model)} at its start")
    fields = {field.name: field for field in archived_fields(model)}
    columns = {}
    for name, value in row.columns.items():
        if name not in fields:
            raise BadInput(f"unknown column {shorten(name, 40)!r}; upgrade ctxgc", row.place)
        try:
            columns[name] = _value(fields[name], value)
        except (ValidationError, TypeError, ValueError, OverflowError):
            raise BadInput(f"the {row.table}'s {name} is not valid", row.place) from None
    return columns


def _value(field: Field[Any, Any], given: Any) -> Any:
    if given is None and field.null:
        return None
    is_text = isinstance(field, CharField | TextField | DateTimeField)
    if given is None or (is_text and not isinstance(given, str)):
        raise TypeError
    if isinstance(field, CharField) and not given.isprintable():
        raise ValueError
    value = field.to_python(given)
    if isinstance(value, datetime) and value.tzinfo is None:
        raise ValueError
    field.run_validators(value)
    if field.choices:
        field.validate(value, None)
    return value


def _check(session: Session) -> None:
    counted = session.messages.count(), session.parts.count(), session.runs.count()
    if counted != (session.message_count, session.part_count, session.run_count):
        raise BadInput("the archive's counts do not match its rows")
    for changes in session.runs.values_list("settings_changed", flat=True):
        if not can_be_undone(changes):
            raise BadInput("a run's settings_changed is not valid")
    try:
        next_payload(session.id).render(Dialect(session.dialect))
    except Exception as error:  # columns of JSON can be wrong in any way, and this reads them all
        raise BadInput("no payload can be made from the archive") from error


def _parts_to_index(session: Session) -> Iterable[Any]:
    parts = session.parts.select_related("message").order_by("number")
    of_message = ("message__number", "message__author", "message__role")
    return parts.only("session", "text", "kind", "tool", *of_message).iterator(BATCH_SIZE)


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value).encode()).hexdigest()
