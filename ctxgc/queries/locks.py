"""To avoid deadlocks, rows are locked in one order: users, then tokens, then sessions.

A transaction that locks several sessions locks their owners first. Two such transactions then run
one after the other, so the order in which they lock the sessions does not matter.
"""

from collections.abc import Iterable

from ctxgc.models import Session, Token, User
from ctxgc.queries.lookups import batches
from ctxgc.queries.purge.family import with_descendants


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
