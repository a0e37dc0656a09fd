"""Conversations as they are read from outside."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxgc.engine.values import Dialect, Message

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Received:
    """A message for the engine, beside its original."""

    message: Message
    raw: Json
    reply: bool = False  # it comes from the provider, and not from the client


@dataclass(frozen=True, slots=True)
class Conversation:
    dialect: Dialect
    messages: Sequence[Received]
    envelope: Json = field(default_factory=dict)  # all that stood beside the messages
    id: str = ""
    title: str = ""
    model: str = ""
    tools: list[Json] = field(default_factory=list)
    reply_tokens: int = 0
    summary: str = ""  # of what came before the messages
