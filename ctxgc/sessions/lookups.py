"""Look up sessions, policies, projects, purges and parts by the ids and names that users give."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from django.db.models import Q, QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, QueryArgument
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import RECALL_TOOL, SEARCH_TOOL, Reason, State
from ctxgc.errors import BadInput, Busy, NotFound, Refused
from ctxgc.models import Part, Policy, Project, Purge, Session
from ctxgc.models.staged import own_claim

T = TypeVar("T")

_QUOTED = re.compile(r"^\[part (\d+) of message ", re.MULTILINE)
# Well under every database's limit on a statement's parameters.
BATCH_SIZE = 900
# The most text that one step of a long write stores or deletes: about 20 ms of work.
STEP_CHARS = 50_000


def batches(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches_by_size(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """A batch ends with the item that brings its total size to the limit."""
    batch, total = list[T](), 0
    for item in items:
        batch.append(item)
        if (total := total + size(item)) >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def is_valid_id(text: str) -> bool:
    """Check before querying: the database may raise on other text, such as text with NUL."""
    return text.isascii() and text.isalnum()


def session_query(id: str | QueryArgument) -> QuerySet[Session]:
    return Session.objects.filter(id=id, purging=False)


def checked_session_query(id: str) -> QuerySet[Session]:
    return session_query(id) if is_valid_id(id) else Session.objects.none()


def session_not_found(id: str) -> NotFound:
    return NotFound(f"no session has the id {shorten(id, 40)!r}")


def get_session(id: str, *, lock: bool = False) -> Session:
    for session in (
        (_locked_session if lock else _session_with_notes)(id) if is_valid_id(id) else ()
    ):
        if lock:
            check_unclaimed(session)
            (session.policy,) = _policy_by_id(session.policy_id)
        return session
    raise session_not_found(id)


def check_unclaimed(session: Session) -> None:
    """For one that has just been locked."""
    if session.claim not in (None, own_claim.name):
        raise Busy(session.id)


@PlannedQuery
def _locked_session(id: QueryArgument) -> QuerySet[Session]:
    # No joins: related rows are read after the lock is taken, so that they are not stale. `no_key`
    # lets rows that only refer to the session be written meanwhile, which avoids deadlocks.
    return session_query(id).defer("envelope").select_for_update(no_key=True)


@PlannedQuery
def _session_with_notes(id: QueryArgument) -> QuerySet[Session]:
    sessions = session_query(id).select_related("policy", "last_run__ledger", "last_run__summary")
    return sessions.defer("envelope", "last_run__ledger__names", "last_run__ledger__lines")


@PlannedQuery
def _policy_by_id(id: QueryArgument) -> QuerySet[Policy]:
    return Policy.objects.filter(id=id)


def get_policy(name: str) -> Policy:
    return _by_name("policy", {policy.name: policy for policy in Policy.objects.all()}, name)


def get_project(name: str) -> Project:
    return _by_name("project", {project.name: project for project in Project.objects.all()}, name)


def _by_name(noun: str, rows: dict[str, T], name: str) -> T:
    if name not in rows:
        raise NotFound(f"no {noun} is named {shorten(name, 64)!r}; choose from {', '.join(rows)}")
    return rows[name]


def check_new_name(name: str) -> None:
    """For a policy or a project."""
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise BadInput("use up to 64 letters, digits, hyphens and underscores", "name")


def get_purge(id: int) -> Purge:
    if 0 < id < 2**63 and (purge := Purge.objects.filter(id=id).first()):
        return purge
    raise NotFound(f"there is no purge {id}")


def find_parts(
    session: Session, message_ids: Collection[int] = (), part_ids: Collection[int] = ()
) -> set[int]:
    """The ids of these parts, of these messages' parts, and of the rest of their groups."""
    _check_ids_exist("message", message_ids, session.message_count)
    _check_ids_exist("part", part_ids, session.part_count)
    parts = Part.objects.filter(session=session)
    groups: set[int] = set()
    for batch in batches(message_ids):
        inside = Part.objects.filter(message__session=session, message__number__in=batch)
        groups.update(inside.values_list("group", flat=True))
    for batch in batches(part_ids):
        groups.update(parts.filter(number__in=batch).values_list("group", flat=True))
    return {
        number
        for batch in batches(groups)
        for number in parts.filter(group__in=batch).values_list("number", flat=True)
    }


def recalled_copies(session: Session, part_ids: Collection[int]) -> set[int]:
    """The results of the proxy's tools that quote any of these parts."""
    results = session.parts.filter(tool__in=(RECALL_TOOL, SEARCH_TOOL)).exclude(tool="")
    rows = results.values_list("number", "text") if session.recall and part_ids else []
    return {id for id, text in rows if set(map(int, _QUOTED.findall(text))) & set(part_ids)}


def without_replaced(session: Session, part_ids: Collection[int]) -> set[int]:
    """Those that the client has not replaced. Refuses if it has replaced them all."""
    rows = Part.objects.filter(session=session, reason=Reason.REPLACED).values_list("number")
    found = batches(part_ids if session.dropped_count else ())
    replaced = {id for batch in found for (id,) in rows.filter(number__in=batch)}
    if replaced and replaced.issuperset(part_ids):
        raise Refused(
            f"the client has replaced part {min(replaced)}, in an edit or a retry, so it never"
            " returns to the model"
        )
    return set(part_ids) - replaced


def pinned_among(session_id: str, part_ids: Collection[int]) -> set[int]:
    pinned = Part.objects.filter(session=session_id, state=State.PINNED)
    return {
        number
        for batch in batches(part_ids)
        for number in pinned.filter(number__in=batch).values_list("number", flat=True)
    }


def _check_ids_exist(noun: str, ids: Collection[int], last: int) -> None:
    if unknown := sorted({id for id in ids if not 1 <= id <= last}):
        known = f"its {noun}s are 1 to {last}" if last else "it is empty"
        listed = ", ".join(map(str, unknown[:10]))
        more = f" and {len(unknown) - 10} more" if len(unknown) > 10 else ""
        raise NotFound(f"the session has no {noun} {listed}{more}; {known}")


def matches_name(text: str) -> Q:
    """A filter for sessions with this id or key, or with all of these words in the title."""
    return Q(id=text) | Q(key=text) | Q(*(Q(title__icontains=word) for word in text.split()))
