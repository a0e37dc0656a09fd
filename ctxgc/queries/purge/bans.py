"""The keyed hashes by which what was purged is known again. The key is not in the database."""

import json
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.errors import Purged
from ctxgc.formats.blocks import text_of
from ctxgc.formats.markers import unmarked
from ctxgc.formats.purge.finder import Finder, Trace, keyed_digest
from ctxgc.models import Ban, Session
from ctxgc.models.token import Owner, owning
from ctxgc.queries.lookups import batches

IMPORTED = "import:"
TRACE_FIELDS = ("size", "shape", "digest", "pieces")
# Text this long that is the same in a branch is a copy, wherever it stands. "ok" is chance.
SHORTEST_COPY = 20


def ban_key() -> bytes:
    return salted_hmac("ctxgc.purge", "", algorithm="sha256").digest()


def finder_of(bans: QuerySet[Ban]) -> Finder:
    rows = bans.filter(kind=Ban.Kind.STRING).values_list(*TRACE_FIELDS)
    return Finder((Trace(*row) for row in rows), ban_key())


def veiled(key: str) -> str:
    """What is stored for a session's key that held a purged string. The key still finds it."""
    return "purged:" + _digest("key", key)


def screened_key(key: str, strings: Finder) -> str:
    """An import's is a hash already."""
    return veiled(key) if not key.startswith(IMPORTED) and strings.find(key) else key


def system_digest(message_id: int, block: int) -> str:
    """System text is known by its place, since it may change from one request to the next."""
    return _digest("system", message_id, block)


def part_digest(message: Message, part: Part, text: str) -> str:
    """The same however a client spells the part. `text` is what it first said."""
    if message.role.instructs:
        return system_digest(message.id, part.block)
    blocks = part.body if isinstance(part.body, list) else [part.body]
    media = [unmarked(block) for block in blocks if block and text_of(block) is None]
    said = json.loads(text) if part.kind is Kind.TOOL_CALL else text.strip()
    distinct = len(text) >= SHORTEST_COPY or media
    return _digest("part", part.kind, part.call_id, said, media, 0 if distinct else message.id)


def archive_digest(session_id: str) -> str:
    return _digest("archive", session_id)


def conversation_digests(session: Session, *, expired: bool, alone: bool) -> Iterator[str]:
    """`alone` says that no session with its key is left.

    One that has only `expired` may go on: just the same file is kept out.
    """
    whose = (session.owner_id, session.token_id, session.key)
    if expired:
        if session.key.startswith(IMPORTED):
            yield _digest("whole", *whose, session.chain)
        return
    yield archive_digest(session.id)
    if alone and session.key.startswith(IMPORTED):
        yield _digest("any", *whose)
    # The last reply may not have reached its client. An opening alone could be anyone's.
    replies = session.messages.filter(role=Role.ASSISTANT).order_by("number")
    first = replies.values_list("number", flat=True).first() or 1
    start = max(first, session.branched_after + 1, session.message_count - 1)
    last = session.messages.filter(number__gte=start).values_list("chain", flat=True)
    yield from (_digest("start", *whose, chain) for chain in last if chain)


def last_ban() -> int | None:
    return Ban.objects.order_by("-id").values_list("id", flat=True).first()


def conversations_banned() -> bool:
    return Ban.objects.filter(kind=Ban.Kind.CONVERSATION).exists()


def check_not_purged(owner: Owner, key: str, hashes: Sequence[str]) -> None:
    """For a history that is about to become a session."""
    if conversations_banned():
        own = owning(owner)
        digests = (
            digest
            for each in (key, veiled(key))
            for digest in _sought((own["owner_id"], own["token"] and own["token"].id, each), hashes)
        )
        check_unbanned(digests)


def check_unbanned(digests: Iterable[str]) -> None:
    for batch in batches(digests):
        if ban := Ban.objects.filter(digest__in=batch).first():
            raise Purged(f"this conversation was purged (purge {ban.purge_id}), and is kept out")


def _sought(whose: tuple[object, ...], hashes: Sequence[str]) -> Iterator[str]:
    key = ban_key()
    yield _digest("any", *whose)
    yield _digest("whole", *whose, hashes[-1] if hashes else "")
    yield from (_digest("start", *whose, hash, key=key) for hash in hashes)


def _digest(*values: object, key: bytes = b"") -> str:
    return keyed_digest(json.dumps(values, sort_keys=True).encode(), key or ban_key())
