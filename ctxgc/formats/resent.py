"""The history that a client resends with each request. Only its new messages get parsed."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import msgspec

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.blocks import block_text
from ctxgc.formats.cache_markers import Marker, markers_in, without_markers
from ctxgc.formats.hash_chain import (
    EMPTY_VALUES,
    Identity,
    identify,
)
from ctxgc.formats.jsontext import to_json_bytes
from ctxgc.formats.limits import check_nesting
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, ReceivedMessage

# About 45 MB when full: the histories of some hundreds of agents.
MAX_CACHED_FINGERPRINTS = 100_000


@dataclass(frozen=True, slots=True, eq=False)
class MessageForm:
    """What is known of a message without parsing it. The same JSON gives the same object."""

    identity: Identity
    markers: tuple[tuple[int | None, Json], ...]


_cache: OrderedDict[bytes, MessageForm] = OrderedDict()
_lock = threading.Lock()


class ResentMessages(Sequence[ReceivedMessage]):
    def __init__(self, raws: list[Any], dialect: Dialect, replies: int = 0) -> None:
        """The last `replies` of the messages come from the provider."""
        self.raws, self.dialect, self.replies = raws, dialect, replies

    def with_reply(self, reply: Json) -> "ResentMessages":
        answered = ResentMessages([*self.raws, reply], self.dialect, replies=1)
        answered.identities = [*self.identities, identify(answered[-1].message)]
        return answered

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
    def forms(self) -> list[MessageForm]:
        """Cached by a hash of each message, to avoid reading its parts."""
        forms, start = [], self.dialect.encode()
        for index, raw in enumerate(self.raws):
            digest = start + hashlib.sha256(_packed(raw)).digest()
            if (form := _cache.get(digest)) is None:
                check_nesting(b"{[" + to_json_bytes(raw))  # as deep as it is in the request
                form = MessageForm(identify(self[index].message), tuple(markers_in(raw)))
                with _lock:
                    _cache[digest] = form
                    if len(_cache) > MAX_CACHED_FINGERPRINTS:
                        _cache.popitem(last=False)
            forms.append(form)
        return forms

    @cached_property
    def identities(self) -> list[Identity]:
        return [form.identity for form in self.forms]

    @property
    def markers(self) -> list[Marker]:
        return [(at, *each) for at, form in enumerate(self.forms) for each in form.markers]


def _packed(raw: Any) -> bytes:
    """Bytes to hash. MessagePack escapes nothing, so it is quicker to write than JSON."""
    try:
        return msgspec.msgpack.encode(raw)
    except (UnicodeEncodeError, OverflowError):  # a lone surrogate, or a huge number
        return to_json_bytes(raw)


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
