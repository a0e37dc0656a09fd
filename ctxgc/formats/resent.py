"""The history that a client resends with each request. Only its new messages get parsed."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, overload

from ctxgc.engine.values import Dialect, Role
from ctxgc.errors import BadInput
from ctxgc.formats.alignment import MessageOrder
from ctxgc.formats.blocks import block_text
from ctxgc.formats.cache_markers import without_markers
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.hash_chain import (
    EMPTY_VALUES,
    Fingerprint,
    chain_fingerprints,
    fingerprint,
    reply_extras,
)
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, ReceivedMessage

# About 35 MB when full: the histories of some hundreds of agents.
MAX_CACHED_FINGERPRINTS = 100_000

_SYSTEM_ROLES = (Role.SYSTEM, Role.DEVELOPER)
_NO_EXTRAS = frozenset[str]()

_cache: OrderedDict[bytes, tuple[Fingerprint, frozenset[str]]] = OrderedDict()
_lock = threading.Lock()


class ResentMessages(Sequence[ReceivedMessage]):
    def __init__(self, raws: list[Any], dialect: Dialect, replies: int = 0) -> None:
        """The last `replies` of the messages come from the provider."""
        self.raws, self.dialect, self.replies = raws, dialect, replies
        self.order: MessageOrder = []  # empty unless the messages have been reordered
        self._as_sent = raws

    def with_reply(self, reply: Json) -> "ResentMessages":
        return ResentMessages([*self._as_sent, reply], self.dialect, replies=1)

    def reordered(self, order: MessageOrder, roles: Mapping[int, str]) -> "ResentMessages":
        """A reordered copy. `roles` gives the role of each system message no longer sent."""
        raws = [
            {"role": roles[id], "content": ""} if place is None else self.raws[place]
            for id, place in enumerate(order, 1)
        ]
        arranged = ResentMessages(raws, self.dialect, self.replies)
        arranged.order, arranged._as_sent = order, self.raws
        return arranged

    def hashes(self) -> list[str]:
        return list(chain_fingerprints(each for each, _ in self.fingerprints_and_extras))

    def __len__(self) -> int:
        return len(self.raws)

    @overload
    def __getitem__(self, index: int) -> ReceivedMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[ReceivedMessage]: ...
    def __getitem__(self, index: int | slice) -> ReceivedMessage | list[ReceivedMessage]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]  # resolves a negative index
        try:
            received = read_message(without_markers(self.raws[index]), self.dialect)
        except BadInput as error:
            raise error.within(f"message {index + 1}") from None
        return replace(received, raw=self.raws[index], reply=index >= len(self) - self.replies)

    @cached_property
    def fingerprints_and_extras(self) -> list[tuple[Fingerprint, frozenset[str]]]:
        """Each message's fingerprint and extras, cached by a hash of its JSON to avoid parsing."""
        identities = []
        for index, raw in enumerate(self.raws):
            cache_key = hashlib.sha256(f"{self.dialect}{json.dumps(raw)}".encode()).digest()
            if (cached := _cache.get(cache_key)) is None:
                message = self[index].message
                cached = fingerprint(message), reply_extras(message) or _NO_EXTRAS
                with _lock:
                    _cache[cache_key] = cached
                    if len(_cache) > MAX_CACHED_FINGERPRINTS:
                        _cache.popitem(last=False)
            identities.append(cached)
        return identities


def extras_of_replies(messages: Sequence[ReceivedMessage], count: int) -> dict[int, frozenset[str]]:
    """By index, the `reply_extras` of the replies that the client sent in its first `count`."""
    if not isinstance(messages, ResentMessages):
        parsed = enumerate(received.message for received in messages[:count])
        return {index: reply_extras(each) for index, each in parsed if each.role is Role.ASSISTANT}
    raws = messages.raws[: min(count, len(messages) - messages.replies)]
    indexes = (index for index, raw in enumerate(raws) if read_role(raw["role"]) is Role.ASSISTANT)
    return {index: messages.fingerprints_and_extras[index][1] for index in indexes}


def system_messages_by_id(messages: Sequence[ReceivedMessage], count: int) -> dict[int, Json]:
    """The system and developer messages among the first `count`, by id."""
    raws = messages.raws if isinstance(messages, ResentMessages) else [r.raw for r in messages]
    return {id: raw for id, raw in enumerate(raws[:count], 1) if role_of(raw) in _SYSTEM_ROLES}


def role_of(raw: Json) -> str:
    return str(raw.get("role")).strip().lower()


def system_message_shape(raw: Json) -> str:
    """Everything in a system message except its text, as a string to compare."""
    content = raw["content"] if isinstance(raw.get("content"), list) else []
    blocks = [
        block if block_text(block) is None else _other_fields(block, "type", "text")
        for block in map(without_markers, content)
    ]
    fields = _other_fields(without_markers(raw), "role", "content")
    return json.dumps([role_of(raw), fields, list(filter(None, blocks))], sort_keys=True)


def _other_fields(holder: Any, *keys: str) -> Json:
    items = holder.items() if isinstance(holder, dict) else ()
    return {key: value for key, value in items if key not in keys and value not in EMPTY_VALUES}
