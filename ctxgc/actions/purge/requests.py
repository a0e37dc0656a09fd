"""Asking for a purge. Its bans hold from then on, and `work.py` does the rest."""

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.actions.actor import Actor
from ctxgc.actions.purge.sessions import shut
from ctxgc.errors import BadInput, Forbidden, Refused
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.scrubbing import scrub_own
from ctxgc.models import Ban, Purge, Session
from ctxgc.models.standing import ActorKind
from ctxgc.queries.locks import lock_owners_of
from ctxgc.queries.lookups import get_purge, get_session
from ctxgc.queries.purge.bans import ban_key
from ctxgc.queries.purge.family import conversation, with_descendants
from ctxgc.queries.purge.preview import checked_string, chosen_parts, digests_of

LONGEST_NOTE = 1_000


@transaction.atomic
def purge_string(string: str, session_id: str | None, actor: Actor, note: str = "") -> Purge:
    """In a session with its branches and sub-agents or, with none, everywhere."""
    string = checked_string(string)
    ids = conversation(get_session(session_id), subagents=True) if session_id else []
    finder = Finder.of(string, ban_key())
    purge = _entry(Purge.Kind.STRING, actor, scrub_own(note, finder), sessions=ids)
    _ban(purge, Ban.Kind.STRING, map(asdict, finder.traces))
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
    """With their copies in the session's other branches."""
    session = get_session(session_id)
    parts = chosen_parts(session, message_ids, part_ids)
    ids = conversation(session, subagents=False)
    purge = _entry(Purge.Kind.PARTS, actor, note, sessions=ids, parts=parts)
    _ban(purge, Ban.Kind.PART, [{"digest": each} for each in digests_of(session, set(parts))])
    return purge


@transaction.atomic
def purge_sessions(
    session_ids: Collection[str],
    actor: Actor,
    *,
    with_children: bool = False,
    note: str = "",
    kind: Purge.Kind = Purge.Kind.SESSIONS,
) -> Purge:
    """Branches and sub-agents hold copies, so a session that has any goes only with them."""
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
    purge = _entry(kind, actor, note, sessions=[session.id for session in sessions])
    shut(purge, sessions)
    return purge


@transaction.atomic
def lift(purge_id: int, actor: Actor) -> Purge:
    """Lets what was purged be stored again, if it is sent again. Nothing comes back by itself."""
    purge = get_purge(purge_id)
    if not purge.liftable:
        raise Refused(f"purge {purge.id} has not finished")
    if not purge.lifted:
        purge.bans.all().delete()
        purge.lifted, purge.lifted_by = timezone.now(), actor.name
        purge.save(update_fields=["lifted", "lifted_by"])
    return purge


def retry(purge_id: int) -> Purge:
    """One that failed goes on from where it was."""
    failed = Purge.objects.filter(id=get_purge(purge_id).id, status=Purge.Status.FAILED)
    failed.update(status=Purge.Status.QUEUED, attempts=0, error="", finished=None)
    return get_purge(purge_id)


def _entry(kind: Purge.Kind, actor: Actor, note: str, **scope: Any) -> Purge:
    if actor.kind is ActorKind.AGENT:
        raise Forbidden("an agent can't purge")
    if len(note) > LONGEST_NOTE:
        raise BadInput(f"must be at most {LONGEST_NOTE:,} characters", "note")
    return Purge.objects.create(
        kind=kind, actor=actor.name, actor_kind=actor.kind, note=note, **scope
    )


def _ban(purge: Purge, kind: Ban.Kind, bans: Iterable[dict[str, Any]]) -> None:
    rows = (
        Ban(purge=purge, kind=kind, session_id=id, **ban)
        for ban in bans
        for id in purge.sessions or [None]
    )
    Ban.objects.bulk_create(rows, batch_size=100)
