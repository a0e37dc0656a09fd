"""Importing files. A conversation that is known already gains only its new messages."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from ctxgc.actions.actor import Actor
from ctxgc.actions.resend import Resent, catch_up
from ctxgc.actions.sessions import Setup
from ctxgc.actions.summaries import override
from ctxgc.engine.prose import shorten
from ctxgc.engine.values import Role
from ctxgc.formats.chain import chain
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import Conversation
from ctxgc.models import Session, Summary, User


@dataclass(frozen=True, slots=True)
class Imported:
    session: Session
    added: int


def import_file(
    path: Path, owner: User, actor: Actor, setup: Setup, parent: str | None = None
) -> list[Imported]:
    """Stores all of the file's conversations or, if any can't be read, none."""
    conversations = read_conversations(path)
    imported = []
    for place, conversation in enumerate(conversations, 1):
        own = replace(
            setup,
            model=setup.model or conversation.model or None,
            tools=conversation.tools or None,
            reply_tokens=conversation.reply_tokens or None,
        )
        title = conversation.title or _title(path, conversation, alone=len(conversations) == 1)
        key = _key(path, place, conversation)
        hashes = list(chain(received.message for received in conversation.messages))
        caught = catch_up(Resent(owner, key, conversation, hashes, own, actor, title, parent))
        session = caught.session
        if (
            conversation.summary
            and not session.summaries.filter(text=conversation.summary).exists()
        ):
            override(session.id, conversation.summary, actor, Summary.Source.INHERITED)
            session.refresh_from_db()
        imported.append(Imported(session, caught.added))
    return imported


def _key(path: Path, place: int, conversation: Conversation) -> str:
    """Its own id or, lacking one, its file's name, its place in the file and its opening."""
    said = [r.message for r in conversation.messages if not r.message.role.instructs]
    known_by = conversation.id or [path.name, place, *chain(said[:1])]
    return "import:" + hashlib.sha256(dumps(known_by).encode()).hexdigest()


def _title(path: Path, conversation: Conversation, *, alone: bool) -> str:
    asked = (r.message for r in conversation.messages if r.message.role is Role.USER)
    opening = next((part.text for message in asked for part in message.parts), "")
    return path.stem if alone or not opening else f"{path.stem}: {shorten(opening, 60)}"
