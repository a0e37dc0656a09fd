"""Chained hashes that recognise a history when a client sends it again.

Everything in a message is compared, except what clients are known to change from one request to
the next. The proxy forwards these as the current request has them:

- cache markers
- the id and status of a Responses item
- system text, which is revised instead
- fields that are null or empty, and text as a string or as one block
- in a reply, the space around its text and the layout of its calls' arguments
- in a reply, reasoning and other extras that the client leaves out (see `reply_extras`)
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.formats.blocks import block_text
from ctxgc.formats.cache_markers import MARKER_KEYS, without_markers

HASH_LENGTH = 32
HANDLE_LENGTH = 16
UNSEEN = "unseen"  # in place of a digest
# Prefixes in `reply_extras`: for the hash of a thought's text, and of a thinking block's signature.
THOUGHT_PREFIX = "~"
SIGNATURE_PREFIX = "!"
# A field with one of these values counts as absent.
EMPTY_VALUES: tuple[object, ...] = (None, "", [], {})
# The key in a message's fields for those that clients drop, such as an item's id.
UNCOMPARED = "ctxgc.uncompared"

# Keys whose values are in the parts, and are compared there.
_MESSAGE_KEYS = {Role.ASSISTANT: ("tool_calls",), Role.TOOL: ("tool_call_id",)}
_BLOCK_KEYS = {
    Kind.TOOL_CALL: ("type", "id", "name", "input"),
    Kind.TOOL_RESULT: ("type", "tool_use_id", "content"),
}
_TEXT_KEYS = ("type", "text")
_PAIRED = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
_NO_EXTRAS = frozenset[str]()


class Fingerprint(NamedTuple):
    """A message's hashes. A system message has none."""

    content: str = ""  # of its text, calls, results and media
    details: str = ""  # of all else that has to be the same, if there is anything else


class Identity(NamedTuple):
    """What a message is known by, wherever it stands in a history."""

    role: Role
    fingerprint: Fingerprint
    digest: str  # the fingerprint as one hash
    # What a revision leaves the same: the ids of its calls or results. A reply with no calls has
    # the start of its digest, and other messages have none.
    handle: str
    extras: frozenset[str]  # see `reply_extras`


def identify(message: Message) -> Identity:
    own = fingerprint(message)
    digest = _hash(own.content + own.details) if own.details else own.content
    calls = [
        (p.kind, p.call_id, p.kind is Kind.TOOL_CALL and p.tool)
        for p in message.parts
        if p.kind in _PAIRED
    ]
    if calls and all(id for _, id, _ in calls):
        handle = _digest(calls)
    else:
        handle = digest * (message.role is Role.ASSISTANT)
    return Identity(
        message.role, own, digest, handle[:HANDLE_LENGTH], reply_extras(message) or _NO_EXTRAS
    )


def unseen(role: Role) -> Identity:
    """For a message of a recall, which the client never gets and so never resends."""
    return Identity(role, Fingerprint(), UNSEEN, "", _NO_EXTRAS)


def chain_hashes(messages: Iterable[Message], previous: str = "") -> Iterator[str]:
    """For each message, a hash of the history up to it. A system message repeats the last hash."""
    return chain_fingerprints(map(fingerprint, messages), previous)


def chain_fingerprints(fingerprints: Iterable[Fingerprint], previous: str = "") -> Iterator[str]:
    """Chain fingerprints. Each result is the running content hash plus the details hash, if any."""
    contents, details = content_hash(previous), previous[HASH_LENGTH:]
    for each in fingerprints:
        if each.content:
            contents = _hash(contents + each.content)
            details = _hash(details + each.details) if details or each.details else ""
        yield contents + details


def content_hash(chained: str) -> str:
    """The first half of a chained hash, which ignores details. Import keys and bans use it."""
    return chained[:HASH_LENGTH]


def fingerprint(message: Message) -> Fingerprint:
    if message.role.is_system:
        return Fingerprint()
    texts, others, details = [], [], []
    for part in message.parts:
        if part.kind is Kind.TEXT:
            texts.append(part.text)
        elif part.kind is Kind.TOOL_CALL:
            others.append([part.call_id, part.tool, json.loads(part.text)])
        elif part.kind is Kind.OPAQUE:
            others.append([part.body.get(key) for key in ("type", "id", "tool_use_id")])
            details.append(without_nulls(without_markers(part.body)))
        elif part.kind is not Kind.THOUGHT:
            media = [without_markers(block) for block in _blocks(part) if block_text(block) is None]
            others.append([part.call_id, part.text, media])
    text = "".join(texts)
    if message.role is Role.ASSISTANT:
        text = text.strip()
    else:
        kinds = list({part.block: part.kind for part in message.parts}.values())
        details += [*extra_fields(message), *([kinds] if others and texts else ())]
    return Fingerprint(_digest([message.role, text, others]), _digest(details) if details else "")


def extra_fields(message: Message) -> Iterator[list[Any]]:
    """Yield [location, name, value] for each non-content field of a message or its blocks."""
    content_keys = ("role", "content", UNCOMPARED, *_MESSAGE_KEYS.get(message.role, ()))
    yield from _extra_fields("message", message.fields, content_keys)
    blocks = {part.block: part for part in message.parts if part.kind is not Kind.THOUGHT}
    for place, part in enumerate(blocks.values()):
        label = part.call_id if part.kind is Kind.TOOL_CALL else str(place)
        ignored = _BLOCK_KEYS.get(part.kind, _TEXT_KEYS)
        for key in ("function", "custom") if part.kind is Kind.TOOL_CALL else ():
            if isinstance(inner := part.fields.get(key), dict):  # OpenAI's shape
                ignored = ("type", "id", key)
                yield from _extra_fields(f"{label}.{key}", inner, ("name", "arguments", "input"))
        yield from _extra_fields(label, part.fields, ignored)
        for number, block in enumerate(_blocks(part) if part.kind is Kind.TOOL_RESULT else ()):
            if isinstance(block, dict) and block_text(block) is not None:
                yield from _extra_fields(f"{place}.{number}", block, _TEXT_KEYS)


def reply_extras(message: Message) -> frozenset[str]:
    """A hash for each of a reply's thoughts, signatures and extra fields.

    They are compared one by one and not in the chain, because clients drop them from old replies.
    """
    if message.role is not Role.ASSISTANT:
        return frozenset()
    found = {_digest(extra)[:16] for extra in extra_fields(message)}
    for part in message.parts:
        if part.kind is Kind.THOUGHT and part.text.strip():
            found.add(THOUGHT_PREFIX + _hash(part.text.strip())[:16])
        if part.kind is Kind.THOUGHT and part.body:
            found.add(_digest(without_nulls(part.body))[:16])
        if part.kind is Kind.THOUGHT and (signature := signature_of(part.body)):
            found.add(SIGNATURE_PREFIX + _digest(signature)[:16])
    return frozenset(found)


def extras_agree(sent: Set[str], stored: Set[str], *, provisional: bool, exact: bool) -> bool:
    """Whether a reply's `reply_extras` are the stored ones, or, unless `exact`, some of them."""
    if not provisional:
        return sent == stored if exact else sent <= stored
    # A client reshapes a reply when it first sends it back, but does not rewrite its thoughts.
    if any(each.startswith(SIGNATURE_PREFIX) for each in sent - stored):
        return False
    thoughts = {each for each in stored if each.startswith(THOUGHT_PREFIX)}
    return not thoughts or all(each in thoughts for each in sent if each.startswith(THOUGHT_PREFIX))


def signature_of(body: Any) -> Any:
    """The signature of an Anthropic thinking block, or None for any other thought."""
    return (body.get("signature") or body.get("data")) if isinstance(body, dict) else None


def _extra_fields(
    place: str, fields: Mapping[str, Any], ignored: tuple[str, ...]
) -> Iterator[list[Any]]:
    for key in sorted(fields):
        value = fields[key]
        empty = value in EMPTY_VALUES or (key == "is_error" and value is False)
        if not (empty or key in ignored or key in MARKER_KEYS):
            yield [place, key, value]


def _blocks(part: Part) -> list[Any]:
    blocks = part.body if isinstance(part.body, list) else [part.body]
    return [block for block in blocks if block]


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def _digest(value: object) -> str:
    return _hash(json.dumps(value, sort_keys=True))


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=HASH_LENGTH // 2).hexdigest()


def keyed_digest(data: bytes, key: bytes) -> str:
    return hashlib.blake2b(data, key=key, digest_size=32).hexdigest()
