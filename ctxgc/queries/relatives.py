"""A session's parent, sub-agents and branches."""

from dataclasses import dataclass

from ctxgc.models import Session

MOST_CHILDREN = 100


@dataclass(frozen=True, slots=True)
class Relatives:
    parent: Session | None
    children: list[Session]  # the newest
    more: bool


def relatives_of(session: Session) -> Relatives:
    brief = Session.objects.only("title", "relation", "branched_after", "message_count")
    children = list(brief.filter(parent=session).order_by("-created")[: MOST_CHILDREN + 1])
    parent = brief.get(id=session.parent_id) if session.parent_id else None
    return Relatives(parent, children[:MOST_CHILDREN], len(children) > MOST_CHILDREN)
