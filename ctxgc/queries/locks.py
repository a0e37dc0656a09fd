"""Row locks are taken in one order: users, then tokens, then sessions.

A transaction that waits for more than one session holds their owners first. Two such transactions
then take turns, so it does not matter in which order each comes to its sessions.
"""

from collections.abc import Iterable

from ctxgc.models import Session, Token, User
from ctxgc.queries.lookups import batches
from ctxgc.queries.purge.family import with_descendants


def lock_owners_of(session_ids: Iterable[str]) -> None:
    """Of these sessions and their descendants. Call it before locking any session."""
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
