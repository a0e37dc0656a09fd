"""Reading messages, in any dialect."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import json_type_name
from ctxgc.formats.values import ReceivedMessage


def read_messages(raws: Any, dialect: Dialect) -> tuple[ReceivedMessage, ...]:
    if not isinstance(raws, list):
        raise BadInput(f'"messages" must be a list, not {json_type_name(raws)}')
    received = []
    for number, raw in enumerate(DIALECTS[dialect].group_items(raws), 1):
        try:
            received.append(read_message(raw, dialect))
        except BadInput as error:
            raise error.within(f"message {number}") from None
    return tuple(received)


def read_message(
    raw: Any, dialect: Dialect, time: datetime | None = None, by: str = ""
) -> ReceivedMessage:
    """`time` and `by` are the defaults for a message that gives no time or author."""
    message = DIALECTS[dialect].read_message(raw)
    if time or by:
        message = replace(message, author=message.author or by, time=message.time or time)
    return ReceivedMessage(message, raw)
