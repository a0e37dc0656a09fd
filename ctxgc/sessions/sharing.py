"""The content that a fork shares with the session that it came from.

A fork has rows of its own for the shared messages and parts, since it gives them its own fates.
Those rows store no text, and are not in the search index: they point to the ancestor's, and the
fields read through. So whatever changes a message's content calls `own_content` first.
"""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import F, QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.models import Message, Part, Session
from ctxgc.sessions.hooks import SearchablePart, hooks
from ctxgc.sessions.lookups import batches, check_unclaimed

FORKED = "Carried over from the session that this one branched from"
# What a row stores in the columns that it shares.
SHARED_COLUMNS: dict[Any, dict[str, Any]] = {
    Message: {"raw": {}, "source": None, "reply": None},
    Part: {"text": "", "body": None},
}


def own_content(session: Session, row_id: int) -> None:
    """Makes this message of a locked session independent of its ancestors and its forks."""
    if session.relation == Session.Relation.BRANCH:
        _copy_content(Message.objects.filter(id=row_id).exclude(shared=None))
    if _sharers(row_id):  # a quick look first, since most turns change their last reply
        hand_over_content([row_id])


@PreparedQuery
def _sharers(row_id: QueryArgument) -> QuerySet[Message, tuple[int]]:
    return Message.objects.filter(shared=row_id).values_list("id")[:1]


def hand_over_content(row_ids: Iterable[Any]) -> None:
    """Gives each fork that shares these messages a copy of its own."""
    _copy_content(Message.objects.filter(shared__in=row_ids))


def _copy_content(messages: QuerySet[Message]) -> None:
    for ids in batches(list(messages.values_list("id", flat=True))):
        parts = Part.objects.filter(message__in=ids)
        rows = parts.select_related("message").order_by("session", "number")
        for session_id, own in groupby(list(rows), attrgetter("session_id")):
            fork = Session.objects.select_for_update(no_key=True).only("claim").get(id=session_id)
            check_unclaimed(fork)
            hooks.index_parts(fork, [SearchablePart.of(p, p.text) for p in own])
        for copies in (parts, Message.objects.filter(id__in=ids)):
            copies.update(**{name: F(name) for name in SHARED_COLUMNS[copies.model]}, shared=None)
