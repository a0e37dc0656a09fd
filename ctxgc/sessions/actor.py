"""Who is behind a write."""

from dataclasses import dataclass

from ctxgc.models import Token, User
from ctxgc.models.part_status import ActorKind


@dataclass(frozen=True, slots=True)
class Actor:
    name: str
    kind: ActorKind = ActorKind.OPERATOR

    @classmethod
    def of(cls, who: User | Token) -> "Actor":
        if isinstance(who, User):
            return cls(who.get_username())
        return cls(
            who.name, ActorKind.AGENT if who.role == Token.Role.AGENT else ActorKind.OPERATOR
        )


COLLECTOR = Actor("collector", ActorKind.COLLECTOR)
COMMAND_LINE = Actor("command line")
