"""The keyed hashes by which what was purged is known again. The key is not in the database."""

import json
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import QuerySet

from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.errors import Purged
from ctxgc.formats.blocks import block_text
from ctxgc.formats.cache_markers import without_markers
from ctxgc.formats.hash_chain import content_hash
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Ban, Session
from ctxgc.models.token import Owner, owner_fields
from ctxgc.purge.text.finder import StringFinder, StringHashes
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.resending.keys import (
    IMPORT_PREFIX,
    hashed_key,
    hashing_key,
    key_forms,
    keyed_hash,
    partial_hash,
    secret_digest,
)

TRACE_FIELDS = ("size", "shape", "digest", "pieces")
# Until a person has said this much, or a number, a conversation could be anyone's.
COMMONPLACE_CHARS = 40
# Text this long that is the same in a branch is a copy, wherever it stands. "ok" is chance.
MIN_COPY_CHARS = 20
# In place of an import's key, in a ban that holds whatever the file is named.
ANY_FILE = IMPORT_PREFIX


def finder_of(bans: QuerySet[Ban]) -> StringFinder:
    rows = bans.filter(kind=Ban.Kind.STRING).values_list(*TRACE_FIELDS)
    return StringFinder((StringHashes(*row) for row in rows), hashing_key())


def screened_key(key: str, strings: StringFinder) -> str:
    """The key, or its hash if it holds a banned string. An import's key is a hash already."""
    return hashed_key(key) if not key.startswith(IMPORT_PREFIX) and strings.find(key) else key


def system_digest(message_id: int, block: int) -> str:
    """System text is known by its place, since it may change from one request to the next."""
    return secret_digest("system", message_id, block)


def part_digest(message: Message, part: Part, text: str) -> str:
    """The same however a client spells the part. `text` is what it first said."""
    if message.role.is_system:
        return system_digest(message.id, part.block)
    blocks = part.body if isinstance(part.body, list) else [part.body]
    media = [without_markers(block) for block in blocks if block and block_text(block) is None]
    said = json.loads(text) if part.kind is Kind.TOOL_CALL else text.strip()
    distinct = len(text) >= MIN_COPY_CHARS or media
    return secret_digest(
        "part", part.kind, part.call_id, said, media, 0 if distinct else message.id
    )


def archive_digest(session_id: str) -> str:
    return secret_digest("archive", session_id)


def conversation_digests(session: Session, *, expired: bool, alone: bool) -> Iterator[str]:
    """`alone` says that no session with its key is left.

    One that has only `expired` may go on: just the same file, or a copy, is kept out.
    """
    whose = (session.owner_id, session.token_id, session.key)
    if session.key.startswith(IMPORT_PREFIX):
        for hash in _hashes_from(session, session.message_count) or [""]:
            # A copy under another file name has no session, by which it could be purged too.
            yield secret_digest("whole", session.owner_id, session.token_id, ANY_FILE, hash)
            if expired:
                yield secret_digest("whole", *whose, hash)
    if expired:
        return
    yield archive_digest(session.id)
    if session.key.startswith(IMPORT_PREFIX):
        yield from _other_copy_digests(session)
        if alone:
            yield secret_digest("any", *whose)
    # The last reply may not have reached its client. An opening alone could be anyone's.
    replies = session.messages.filter(role=Role.ASSISTANT).order_by("number")
    first = replies.values_list("number", flat=True).first() or 1
    start = max(first, session.branched_after + 1, session.message_count - 1)
    yield from (
        secret_digest("start", *whose, hash) for hash in _hashes_from(session, start) if hash
    )


def _other_copy_digests(session: Session) -> Iterator[str]:
    """For an import's copies, under any file name, that end earlier or go on further."""
    whose = (session.owner_id, session.token_id, ANY_FILE)
    # What a branch shares with its parent is still there, and may come again.
    hashes = [hash for hash in _hashes_from(session, session.branched_after + 1) if hash]
    yield from (secret_digest("whole", *whose, hash) for hash in set(hashes) - set(hashes[-1:]))
    if hashes and session.messages.filter(role=Role.ASSISTANT).exists():
        yield secret_digest("start", *whose, hashes[-1])


def _hashes_from(session: Session, first: int) -> list[str]:
    rows = session.messages.filter(number__gte=first).order_by("number")
    return [
        keyed or content_hash(chain) for keyed, chain in rows.values_list("keyed_chain", "chain")
    ]


def check_not_purged(
    owner: Owner, key: str, hashes: Sequence[str], messages: Sequence[ReceivedMessage]
) -> None:
    """For a history that is about to become a session."""
    if Ban.objects.filter(kind=Ban.Kind.CONVERSATION).exists():
        own, distinctive = owner_fields(owner), hashes[_commonplace(messages) :]
        by_key = dict.fromkeys(key_forms(key), hashes if key else distinctive)
        if key.startswith(IMPORT_PREFIX) and distinctive:
            by_key[ANY_FILE] = distinctive
        who = (own["owner_id"], own["token"] and own["token"].id)
        digests = (d for each, some in by_key.items() for d in _sought((*who, each), some))
        check_unbanned(own["project_id"], digests)


def check_unbanned(project: str, digests: Iterable[str]) -> None:
    for batch in batches(digests):
        if ban := Ban.objects.filter(digest__in=batch, purge__project=project).first():
            raise Purged(f"this conversation was purged (purge {ban.purge_id}), and is kept out")


def _sought(whose: tuple[object, ...], hashes: Sequence[str]) -> Iterator[str]:
    key = hashing_key()
    yield secret_digest("any", *whose)
    for kind, some in (("whole", hashes[-1:] or [""]), ("start", hashes)):
        for hash in some:
            yield secret_digest(kind, *whose, content_hash(hash), key=key)
            yield secret_digest(kind, *whose, keyed_hash(hash, key), key=key)
            yield secret_digest(kind, *whose, partial_hash(hash, key), key=key)


def _commonplace(messages: Sequence[ReceivedMessage]) -> int:
    """How many of the first messages a stranger might send too."""
    said = ""
    for place, received in enumerate(messages):
        message = received.message
        if message.role is Role.USER:
            said += "".join(part.text for part in message.parts)
        plain = all(part.kind in (Kind.TEXT, Kind.THOUGHT) for part in message.parts)
        if not plain or len(said) >= COMMONPLACE_CHARS or any(map(str.isdigit, said)):
            return place
    return len(messages)
