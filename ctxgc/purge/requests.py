"""Request a purge. Its bans apply at once, and a worker then removes the text."""

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.errors import BadInput, Forbidden, Refused
from ctxgc.models import Ban, Purge, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.purge.preview import part_digests, parts_to_purge, validate_purge_string
from ctxgc.purge.related_sessions import lock_owners_of, related_session_ids, with_descendants
from ctxgc.purge.sessions import mark_as_purging
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.scrubbing import scrub_values
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.long_writes import atomic_write
from ctxgc.sessions.lookups import get_purge, get_session
from ctxgc.sessions.resending.keys import hashing_key

MAX_NOTE_CHARS = 1_000


@transaction.atomic
def purge_string(
    string: str, session_id: str | None, actor: Actor, note: str = "", *, project: str | None = None
) -> Purge:
    """Purge a string from a session with its branches and sub-agents.

    With no session, purge it from all of the `project` or, with none of that either, everywhere.
    """
    string, ids = validate_purge_string(string), []
    if session_id:
        session = get_session(session_id)
        ids, project = related_session_ids(session, subagents=True), session.project_id
    finder = StringFinder.of(string, hashing_key())
    purge = _create_purge(
        Purge.Kind.STRING, project, actor, scrub_values(note, finder), sessions=ids
    )
    _create_bans(purge, Ban.Kind.STRING, map(asdict, finder.traces))
    return purge


@transaction.atomic
def purge_parts(
    session_id: str,
    actor: Actor,
    *,
    message_ids: Collection[int] = (),
    part_ids: Collection[int] = (),
    note: str = "",
) -> Purge:
    """Purge parts, and their copies in the session's other branches."""
    session = get_session(session_id)
    parts = parts_to_purge(session, message_ids, part_ids)
    ids = related_session_ids(session, subagents=False)
    purge = _create_purge(
        Purge.Kind.PARTS, session.project_id, actor, note, sessions=ids, parts=parts
    )
    _create_bans(purge, Ban.Kind.PART, [{"digest": d} for d in part_digests(session, set(parts))])
    return purge


@atomic_write
def purge_sessions(
    session_ids: Collection[str],
    actor: Actor,
    *,
    with_children: bool = False,
    note: str = "",
    kind: Purge.Kind = Purge.Kind.SESSIONS,
) -> Purge:
    """Branches and sub-agents hold copies, so a session with any needs `with_children`."""
    lock_owners_of(session_ids)
    named = list(dict.fromkeys(get_session(id, lock=True).id for id in session_ids))
    if not named:
        raise BadInput("give a session to purge")
    rows = Session.objects.filter(purging=False).select_for_update(no_key=True)
    sessions = [row for id in with_descendants(named) for row in rows.filter(id=id)]
    if (others := len(sessions) - len(named)) and not with_children:
        raise Refused(
            f"copies are in {others:,} more, which are branches or sub-agents;"
            " ask for the children to be purged too"
        )
    project, *other_projects = {session.project_id for session in sessions}
    if other_projects:
        raise BadInput("purge one project's sessions at a time")
    purge = _create_purge(kind, project, actor, note, sessions=[session.id for session in sessions])
    mark_as_purging(purge, sessions)
    return purge


@transaction.atomic
def lift_bans(purge_id: int, actor: Actor) -> Purge:
    """Delete a purge's bans, so that its text can be stored again. Nothing is restored."""
    purge = get_purge(purge_id)
    if not purge.can_lift_bans:
        raise Refused(f"purge {purge.id} has not finished")
    if not purge.lifted:
        purge.bans.all().delete()
        purge.lifted, purge.lifted_by = timezone.now(), actor.name
        purge.save(update_fields=["lifted", "lifted_by"])
    return purge


def retry_purge(purge_id: int) -> Purge:
    """Requeue a failed purge. It continues from where it stopped."""
    failed = Purge.objects.filter(id=get_purge(purge_id).id, status=Purge.Status.FAILED)
    failed.update(status=Purge.Status.QUEUED, attempts=0, error="", finished=None)
    return get_purge(purge_id)


def _create_purge(
    kind: Purge.Kind, project: str | None, actor: Actor, note: str, **scope: Any
) -> Purge:
    if actor.kind is ActorKind.AGENT:
        raise Forbidden("an agent can't purge")
    if len(note) > MAX_NOTE_CHARS:
        raise BadInput(f"must be at most {MAX_NOTE_CHARS:,} characters", "note")
    return Purge.objects.create(
        kind=kind, project_id=project, actor=actor.name, actor_kind=actor.kind, note=note, **scope
    )


def _create_bans(purge: Purge, kind: Ban.Kind, bans: Iterable[dict[str, Any]]) -> None:
    rows = (
        Ban(purge=purge, kind=kind, session_id=id, **ban)
        for ban in bans
        for id in purge.sessions or [None]
    )
    Ban.objects.bulk_create(rows, batch_size=100)
