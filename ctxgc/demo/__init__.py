"""Sessions to look at on a first visit. The conversations and all in them are invented."""

from pathlib import Path

from django.db import transaction

from ctxgc.actions.append import append
from ctxgc.actions.sessions import Setup, create_session
from ctxgc.engine.values import Role
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.values import Conversation, Received
from ctxgc.models import User

# Small budgets, so that conversations of a readable length are collected several times.
BUDGETS = {"trip-planning": 3_500, "support-chat": 6_000, "coding-agent": 12_000}


def load_demo(owner: User) -> None:
    """Appends each conversation turn by turn, as its agent would have. Does so only once."""
    for name, budget in BUDGETS.items():
        key = f"demo:{name}"
        if not owner.sessions.filter(key=key).exists():
            (conversation,) = read_conversations(Path(__file__).with_name(f"{name}.json"))
            _play(owner, key, conversation, budget)


@transaction.atomic
def _play(owner: User, key: str, conversation: Conversation, budget: int) -> None:
    setup = Setup(
        conversation.title, budget=budget, model=conversation.model, tools=conversation.tools
    )
    session = create_session(owner, setup, key=key, tags=["demo"], envelope=conversation.envelope)
    turn: list[Received] = []
    for received in conversation.messages:
        if received.message.role is Role.ASSISTANT:
            append(session.id, turn)
            turn = []
        turn.append(received)
    append(session.id, turn)
