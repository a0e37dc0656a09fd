"""The sessions that may hold copies of what one holds."""

from django.db.models import Q

from ctxgc.models import Session
from ctxgc.queries.lookups import batches


def with_descendants(ids: list[str], *, branches_only: bool = False) -> list[str]:
    """Parents come before their children.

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


def conversation(session: Session, *, subagents: bool) -> list[str]:
    """The session first, and then the other branches of its history."""
    trunk = session
    while trunk.parent and trunk.relation == Session.Relation.BRANCH:
        trunk = trunk.parent
    others = with_descendants([trunk.id], branches_only=not subagents)
    return list(dict.fromkeys([session.id, *others]))
