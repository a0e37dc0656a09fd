"""Sessions to look at on a first visit. The conversations and all in them are invented."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from django.db import transaction

from ctxgc.engine.values import Role, State
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.values import ParsedConversation, ReceivedMessage
from ctxgc.models import User
from ctxgc.models.endpoint import BUILT_IN_SUMMARIZER
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import append
from ctxgc.sessions.setup import Setup, create_session
from ctxgc.sessions.state import set_state
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.work import run_job


@dataclass(frozen=True, slots=True)
class Demo:
    name: str
    budget: int  # small, so that a conversation of a readable length is collected several times
    tags: tuple[str, ...]
    pins: Mapping[int, str] = field(default_factory=dict)  # message id: the note on its pin
    overrides: Mapping[str, object] = field(default_factory=dict)


DEMOS = (
    Demo("trip-planning", 4_000, ("travel",), overrides={"person_share": 0.5}),
    Demo(
        "support-chat", 5_000, ("billing", "support"), overrides={"keep_always": ["issue_credit"]}
    ),
    Demo(
        "coding-agent",
        12_000,
        ("coding", "incident"),
        {31: "The digest must keep to Chicago time, whatever else the fix changes"},
        {"standing_notes": ["Never restart the production workers. Ask the person on call."]},
    ),
)


def load_demo(owner: User) -> None:
    """Appends each conversation turn by turn, as its agent would have. Does so only once."""
    for demo in DEMOS:
        key = f"demo:{demo.name}"
        if not owner.sessions.filter(key=key).exists():
            (conversation,) = read_conversations(Path(__file__).with_name(f"{demo.name}.json"))
            _load_session(owner, key, demo, conversation)


@transaction.atomic
def _load_session(owner: User, key: str, demo: Demo, conversation: ParsedConversation) -> None:
    setup = Setup(
        conversation.title,
        overrides={
            **demo.overrides,
            "endpoint": BUILT_IN_SUMMARIZER,
        },  # a demo must not run up a bill
        budget=demo.budget,
        model=conversation.model,
        tools=conversation.tools,
    )
    tags = sorted(["demo", *demo.tags])
    session = create_session(owner, setup, key=key, tags=tags, envelope=conversation.envelope)
    for turn in _turns(conversation):
        for id in demo.pins.keys() & append(session.id, turn):
            set_state(session.id, State.PINNED, Actor("demo"), message_ids=[id], note=demo.pins[id])
        if job := active_job(session):
            run_job(job.id)


def _turns(conversation: ParsedConversation) -> Iterator[list[ReceivedMessage]]:
    turn: list[ReceivedMessage] = []
    for received in conversation.messages:
        if received.message.role is Role.ASSISTANT:
            yield turn
            turn = []
        turn.append(received)
    yield turn
