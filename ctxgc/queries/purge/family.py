"""Find the branches and sub-agents that may hold copies of a session's text."""

from django.db.models import Q

from ctxgc.models import Session
from ctxgc.queries.lookups import batches


def with_descendants(ids: list[str], *, branches_only: bool = False) -> list[str]:
    """These sessions and their descendants, parents before children.

    With `branches_only`, a sub-agent counts only if it began with copies of its parent's messages.
    """
    children = Session.objects.order_by("created")
    if branches_only:
        children = children.filter(Q(relation=Session.Relation.BRANCH) | ~Q(inherited=[]))
    found, level = dict.fromkeys(ids), ids
    while level:
        level = [
            id
            for batch in batches(level)
            for id in children.filter(parent__in=batch).values_list("id", flat=True)
            if id not in found
        ]
        found |= dict.fromkeys(level)
    return list(found)


def related_session_ids(session: Session, *, subagents: bool) -> list[str]:
    """The ids of this session, first, and of the other branches of its history."""
    root = session
    while root.parent and root.relation == Session.Relation.BRANCH:
        root = root.parent
    others = with_descendants([root.id], branches_only=not subagents)
    return list(dict.fromkeys([session.id, *others]))
