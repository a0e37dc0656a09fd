"""The branches and sub-agents that may hold copies of a session's text, and locking them.

To avoid deadlocks, rows are locked in one order: users, then tokens, then sessions.
"""

from collections.abc import Iterable

from django.db.models import Q

from ctxgc.models import Session, Token, User
from ctxgc.sessions.lookups import batches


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


def lock_owners_of(session_ids: Iterable[str]) -> None:
    """Lock the owners of these sessions and their descendants. Call before locking a session."""
    users, tokens = set[int](), set[int]()
    for batch in batches(with_descendants(list(session_ids))):
        for user, token in Session.objects.filter(id__in=batch).values_list("owner", "token"):
            if token:
                tokens.add(token)
            else:
                users.add(user)
    for model, ids in ((User, users), (Token, tokens)):
        rows = model._default_manager.filter(id__in=ids).order_by("id")
        list(rows.select_for_update(no_key=True).values_list("id"))
