"""A session's parent, sub-agents and branches."""

from dataclasses import dataclass

from ctxgc.models import Session

MAX_CHILDREN = 100


@dataclass(frozen=True, slots=True)
class Relatives:
    parent: Session | None
    children: list[Session]  # the newest
    more: bool


def relatives_of(session: Session) -> Relatives:
    sessions = Session.objects.only("title", "relation", "branched_after", "message_count")
    children = list(sessions.filter(parent=session).order_by("-created")[: MAX_CHILDREN + 1])
    parent = sessions.get(id=session.parent_id) if session.parent_id else None
    return Relatives(parent, children[:MAX_CHILDREN], len(children) > MAX_CHILDREN)
