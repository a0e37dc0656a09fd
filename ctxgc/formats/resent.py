"""A history that a client sends again with every request, read only where it is new."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from ctxgc.engine.values import Dialect, Kind, Message, Role
from ctxgc.errors import BadInput
from ctxgc.formats.alignment import Order
from ctxgc.formats.blocks import text_of
from ctxgc.formats.chain import fingerprint, link
from ctxgc.formats.jsontext import kind_of
from ctxgc.formats.markers import unmarked
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, Received

# About 15 MB when full: the histories of some hundreds of agents.
REMEMBERED = 100_000

_INSTRUCTING = (Role.SYSTEM, Role.DEVELOPER)

_fingerprints: OrderedDict[bytes, str] = OrderedDict()
_lock = threading.Lock()


class ResentMessages(Sequence[Received]):
    def __init__(self, raws: list[Any], dialect: Dialect, replies: int = 0) -> None:
        """The last `replies` of the messages come from the provider."""
        self.raws, self.dialect, self.replies = raws, dialect, replies
        self.order: Order = []  # if they have been rearranged
        self._as_sent = raws

    @classmethod
    def of(cls, body: Json, dialect: Dialect) -> "ResentMessages":
        raws = body.get("messages")
        if not isinstance(raws, list) or not raws:
            raise BadInput(f'"messages" must be a list with a message in it, not {kind_of(raws)}')
        system = body.get("system") if dialect is Dialect.ANTHROPIC else None
        return cls([{"role": "system", "content": system}, *raws] if system else raws, dialect)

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
        return list(link(self._fingerprints()))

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

    def _fingerprints(self) -> Iterator[str]:
        """Hashing a message's JSON is several times quicker than reading it."""
        for at, raw in enumerate(self.raws):
            seen = hashlib.sha256(f"{self.dialect}{json.dumps(raw)}".encode()).digest()
            if (known := _fingerprints.get(seen)) is None:
                known = fingerprint(self[at].message)
                with _lock:
                    _fingerprints[seen] = known
                    if len(_fingerprints) > REMEMBERED:
                        _fingerprints.popitem(last=False)
            yield known


def instructing(messages: Sequence[Received], count: int) -> dict[int, Json]:
    """The system and developer messages among the first `count`, by id."""
    raws = messages.raws if isinstance(messages, ResentMessages) else [r.raw for r in messages]
    return {id: raw for id, raw in enumerate(raws[:count], 1) if role_of(raw) in _INSTRUCTING}


def role_of(raw: Json) -> str:
    return str(raw.get("role")).strip().lower()


def form_of(raw: Json) -> str:
    """What a system message tells the provider besides its text."""
    content = raw.get("content") if isinstance(raw.get("content"), list) else None
    blocks = [unmarked(block) for block in content or () if text_of(block) is None]
    fields = [raw.get(key) for key in ("name", "clear_at", "output_config")]
    return json.dumps([role_of(raw), fields, blocks], sort_keys=True)


def as_spelled(messages: Sequence[Message], resent: ResentMessages) -> tuple[Message, ...]:
    """System text and a prefill in the client's own blocks and spacing, where the words are ours.

    How system text is cut decides what is cached, and a prefill may not end in a space.
    """
    spelled = list(messages)
    for at, ours in enumerate(messages):
        prefill = ours.role is Role.ASSISTANT and ours.id == len(resent)
        if (ours.role.instructs or prefill) and ours.id <= len(resent):
            theirs = resent[ours.id - 1].message
            plain = all(p.kind is Kind.TEXT and p.live for p in (*ours.parts, *theirs.parts))
            texts = [[part.text for part in message.parts] for message in (ours, theirs)]
            words = ["".join("".join(each).split()) for each in texts]
            if plain and theirs.parts and texts[0] != texts[1] and words[0] == words[1]:
                id = ours.parts[0].id
                parts = tuple(replace(part, id=id, group=id) for part in theirs.parts)
                spelled[at] = replace(ours, parts=parts, fields=theirs.fields)
    return tuple(spelled)


def as_placed(messages: Sequence[Message], resent: ResentMessages) -> tuple[Message, ...]:
    """System messages where the client now has them, and without those that it no longer has."""
    if not resent.order:
        return tuple(messages)
    places = {id: place for id, place in enumerate(resent.order, 1) if place is not None}
    return tuple(sorted((m for m in messages if m.id in places), key=lambda m: places[m.id]))
