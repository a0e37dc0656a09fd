"""A history that a client sends again with every request, read only where it is new."""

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
from ctxgc.formats.alignment import Order
from ctxgc.formats.blocks import text_of
from ctxgc.formats.chain import EMPTY, Fingerprint, fingerprint, link, reply_extras
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.markers import unmarked
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, Received

# About 35 MB when full: the histories of some hundreds of agents.
REMEMBERED = 100_000

_INSTRUCTING = (Role.SYSTEM, Role.DEVELOPER)
_NO_EXTRAS = frozenset[str]()

_known: OrderedDict[bytes, tuple[Fingerprint, frozenset[str]]] = OrderedDict()
_lock = threading.Lock()


class ResentMessages(Sequence[Received]):
    def __init__(self, raws: list[Any], dialect: Dialect, replies: int = 0) -> None:
        """The last `replies` of the messages come from the provider."""
        self.raws, self.dialect, self.replies = raws, dialect, replies
        self.order: Order = []  # if they have been rearranged
        self._as_sent = raws

    def with_reply(self, reply: Json) -> "ResentMessages":
        return ResentMessages([*self._as_sent, reply], self.dialect, replies=1)

    def arranged(self, order: Order, roles: Mapping[int, str]) -> "ResentMessages":
        """A system message that is no longer sent has its role in `roles`, and no text."""
        raws = [
            {"role": roles[id], "content": ""} if place is None else self.raws[place]
            for id, place in enumerate(order, 1)
        ]
        arranged = ResentMessages(raws, self.dialect, self.replies)
        arranged.order, arranged._as_sent = order, self.raws
        return arranged

    def hashes(self) -> list[str]:
        return list(link(each for each, _ in self.identities))

    def __len__(self) -> int:
        return len(self.raws)

    @overload
    def __getitem__(self, index: int) -> Received: ...
    @overload
    def __getitem__(self, index: slice) -> list[Received]: ...
    def __getitem__(self, index: int | slice) -> Received | list[Received]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at = range(len(self))[index]
        try:
            received = read_message(unmarked(self.raws[at]), self.dialect)
        except BadInput as error:
            raise error.within(f"message {at + 1}") from None
        return replace(received, raw=self.raws[at], reply=at >= len(self) - self.replies)

    @cached_property
    def identities(self) -> list[tuple[Fingerprint, frozenset[str]]]:
        """Each message's fingerprint and extras. Hashing its JSON is quicker than reading it."""
        identities = []
        for at, raw in enumerate(self.raws):
            seen = hashlib.sha256(f"{self.dialect}{json.dumps(raw)}".encode()).digest()
            if (known := _known.get(seen)) is None:
                message = self[at].message
                known = fingerprint(message), reply_extras(message) or _NO_EXTRAS
                with _lock:
                    _known[seen] = known
                    if len(_known) > REMEMBERED:
                        _known.popitem(last=False)
            identities.append(known)
        return identities


def extras_of_replies(messages: Sequence[Received], count: int) -> dict[int, frozenset[str]]:
    """For each reply that the client sends among its first `count` messages, by its place."""
    if not isinstance(messages, ResentMessages):
        said = enumerate(received.message for received in messages[:count])
        return {at: reply_extras(each) for at, each in said if each.role is Role.ASSISTANT}
    raws = messages.raws[: min(count, len(messages) - messages.replies)]
    places = (at for at, raw in enumerate(raws) if read_role(raw["role"]) is Role.ASSISTANT)
    return {at: messages.identities[at][1] for at in places}


def instructing(messages: Sequence[Received], count: int) -> dict[int, Json]:
    """The system and developer messages among the first `count`, by id."""
    raws = messages.raws if isinstance(messages, ResentMessages) else [r.raw for r in messages]
    return {id: raw for id, raw in enumerate(raws[:count], 1) if role_of(raw) in _INSTRUCTING}


def role_of(raw: Json) -> str:
    return str(raw.get("role")).strip().lower()


def form_of(raw: Json) -> str:
    """What a system message tells the provider besides its text."""
    content = raw["content"] if isinstance(raw.get("content"), list) else []
    blocks = [
        block if text_of(block) is None else _besides(block, "type", "text")
        for block in map(unmarked, content)
    ]
    fields = _besides(unmarked(raw), "role", "content")
    return json.dumps([role_of(raw), fields, list(filter(None, blocks))], sort_keys=True)


def _besides(holder: Any, *keys: str) -> Json:
    items = holder.items() if isinstance(holder, dict) else ()
    return {key: value for key, value in items if key not in keys and value not in EMPTY}
