"""Joining an imported sub-agent to its parent, whichever of the two came first."""

from collections.abc import Sequence

from django.db.models import F

from ctxgc.models import Session
from ctxgc.models.token import Owner, owner_fields
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.resending.identity import parent_with


def adopt_children(owner: Owner, imported: Sequence[Session]) -> None:
    own = Session.objects.filter(**owner_fields(owner))
    for keys in batches({key for s in imported for key in (s.key, s.parent_key) if key}):
        waiting = Session.objects.filter(parent_key__in=keys).values_list("id", "parent_key")
        for child, key in list(waiting):
            parent = parent_with(owner, key)
            if parent and not _descends(parent, child):
                own.filter(id=child).update(
                    parent=parent,
                    relation=Session.Relation.SUBAGENT,
                    parent_key="",
                    version=F("version") + 1,
                )


def _descends(id: str | None, ancestor: str) -> bool:
    while id and id != ancestor:
        id = Session.objects.values_list("parent", flat=True).get(id=id)
    return id == ancestor
