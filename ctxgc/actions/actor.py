"""Who is behind a write."""

from dataclasses import dataclass

from ctxgc.models import User
from ctxgc.models.standing import ActorKind


@dataclass(frozen=True, slots=True)
class Actor:
    name: str
    kind: ActorKind = ActorKind.OPERATOR

    @classmethod
    def of(cls, user: User) -> "Actor":
        return cls(user.get_username())


COLLECTOR = Actor("collector", ActorKind.COLLECTOR)
COMMAND_LINE = Actor("command line")
