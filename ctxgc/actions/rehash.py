"""A stored message's hashes, which follow from its stored text.

So they give nothing away that a purge has taken. The hash of what the client still sends is kept
only under the secret key, which is not in the database.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Dialect, Role
from ctxgc.errors import BadInput
from ctxgc.formats.chain import HASH_LENGTH, chain, reply_extras
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.messages import read_message
from ctxgc.formats.purge.scrubbing import MARK
from ctxgc.formats.values import Received
from ctxgc.queries.lookups import BATCH
from ctxgc.queries.purge.bans import IMPORTED, keyed_hash, veiled

COLUMNS = ("chain", "keyed_chain", "extras")


def hash_columns(
    session: Any, sent: Sequence[Received], stored: Sequence[Received], hashes: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """For messages that arrive with these `hashes`, and may be `stored` with something left out."""
    changed = [ours is not theirs for ours, theirs in zip(stored, sent, strict=True)]
    first = next(chain([stored[0].message], session.chain)) if stored else ""
    same = not any(changed) and first == "".join(hashes[:1])
    own = hashes if same else list(chain((each.message for each in stored), session.chain))
    for received, ours, theirs, screened in zip(stored, own, hashes, changed, strict=True):
        _advance(session, ours, keyed := keyed_hash(theirs) if ours != theirs else "")
        unknown = screened and received.message.role is Role.ASSISTANT
        extras = None if unknown else extras_column(received)
        yield {"chain": ours, "keyed_chain": keyed, "extras": extras}


def rehash(session: Any) -> None:
    """Hashes a history again, after a purge or as it comes from the first release.

    The caller saves the session. A migration calls this too, so it uses no methods of the models.
    """
    purged, session.chain = session.runs.filter(kind="purge").exists(), ""
    messages = session.messages.only("session", "raw", "dialect", *COLUMNS).order_by("number")
    for first in range(1, session.message_count + 1, BATCH):
        changed = []
        for row in messages.filter(number__range=(first, first + BATCH - 1)):
            received = _read(row.raw, Dialect(row.dialect))
            before, (ours,) = (row.chain, row.extras), chain([received.message], session.chain)
            # The first release's hashes have no second half.
            theirs = row.chain if row.chain[HASH_LENGTH:] else row.chain + ours[HASH_LENGTH:]
            if ours != theirs and not row.keyed_chain:
                row.keyed_chain = keyed_hash(theirs)
            extras = extras_column(received)
            if row.extras != extras:
                known = row.extras is None and not purged and MARK not in dumps(row.raw)
                row.extras = extras if known or received.message.role != Role.ASSISTANT else None
            row.chain = ours
            _advance(session, ours, row.keyed_chain)
            changed += [row] * (before != (row.chain, row.extras))
        session.messages.bulk_update(changed, COLUMNS)
    if purged:
        session.receipts.update(content_digest="")


def extras_column(received: Received) -> str:
    return " ".join(sorted(reply_extras(received.message)))


def _read(raw: Any, dialect: Dialect) -> Received:
    try:
        return read_message(raw, dialect)
    except BadInput:  # a purge has taken a word of the format itself
        return read_message({"role": "user", "content": dumps(raw)}, dialect)


def _advance(session: Any, hash: str, keyed: str) -> None:
    if keyed and not session.chain and session.key.startswith(IMPORTED):
        session.key = veiled(session.key)  # it may be a hash of this opening
    session.chain = hash
