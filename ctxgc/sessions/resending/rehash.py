"""A stored message's hashes, which follow from its stored text.

So they give nothing away that a purge has taken. The hash of what the client still sends is kept
only under the secret key, which is not in the database.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Exists, OuterRef

from ctxgc.engine import values
from ctxgc.engine.values import PURGED_MARK, Dialect, Role
from ctxgc.errors import BadInput
from ctxgc.formats.hash_chain import (
    HASH_LENGTH,
    Identity,
    chain_fingerprints,
    chain_hashes,
    content_hash,
    identify,
)
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Message, Session
from ctxgc.models.history import SYSTEM_ROLES
from ctxgc.models.token import Owner, owner_fields
from ctxgc.sessions.bulk_sql import update_with_sql
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import BATCH_SIZE, batches
from ctxgc.sessions.resending.identity import any_keyed
from ctxgc.sessions.resending.keys import (
    IMPORT_PREFIX,
    hashed_key,
    hashing_key,
    hidden_digest,
    key_forms,
    keyed_hash,
    partial_hash,
)

COLUMNS = ("chain", "keyed_chain", "digest", "handle", "extras")


def hash_columns(
    session: Session,
    sent: Sequence[ReceivedMessage],
    stored: Sequence[ReceivedMessage],
    hashes: Sequence[tuple[str, Identity]],
) -> Iterator[dict[str, Any]]:
    """For messages that arrive with these `hashes`, and may be `stored` with something left out."""
    changed = [ours is not theirs for ours, theirs in zip(stored, sent, strict=True)]
    own = [hash for hash, _ in hashes]
    follows = own[:1] == list(chain_fingerprints([hashes[0][1].fingerprint], session.chain))
    if any(changed) or (not follows and has_keyed_hashes(session)):
        kept = (_as_kept(r) if lost else r.message for r, lost in zip(stored, changed, strict=True))
        own = list(chain_hashes(kept, session.chain))
    for ours, (theirs, identity), lost in zip(own, hashes, changed, strict=True):
        _advance(session, ours, keyed := keyed_hash(theirs) if ours != theirs else "")
        yield {"chain": ours, "keyed_chain": keyed, **identity_columns(identity, purged=lost)}


def identity_columns(identity: Identity, *, purged: bool) -> dict[str, Any]:
    """`purged` says that the message is stored without some of what the client sends."""
    extras = " ".join(sorted(identity.extras))
    if not purged:
        return {"digest": identity.digest, "handle": identity.handle, "extras": extras}
    unknown = identity.role is Role.ASSISTANT
    return {
        "digest": hidden_digest(identity.digest),
        "handle": "",
        "extras": None if unknown else "",
    }


def has_keyed_hashes(session: Session) -> bool:
    return bool(any_keyed()) and session.messages.exclude(keyed_chain="").exists()


def rehash(session: Any) -> None:
    """Hashes a history again, after a purge or as it comes from the first release.

    The caller saves the session. A migration calls this too, so it uses no methods of the models.
    """
    purged, last = session.runs.filter(kind="purge").exists(), session.chain
    messages = session.messages.only("session", "raw", "dialect", *COLUMNS).order_by("number")
    old = messages.filter(digest="").exclude(role__in=SYSTEM_ROLES).exists()
    if not (purged or old or messages.filter(extras=None).exclude(role=Role.ASSISTANT).exists()):
        return
    session.chain, marked, ending = "", False, ""
    for first in range(1, session.message_count + 1, BATCH_SIZE):
        changed = []
        for row in messages.filter(number__range=(first, first + BATCH_SIZE - 1)):
            before = {name: getattr(row, name) for name in COLUMNS}
            identity = identify(_read(row.raw, Dialect(row.dialect)).message)
            (ours,) = chain_fingerprints([identity.fingerprint], session.chain)
            after = before | {"chain": ours} | _identity_now(row, identity, purged)
            if old:  # the first release's hashes have no second half
                marked = marked or PURGED_MARK.strip("[]") in dumps(row.raw)
                if content_hash(ours) != row.chain or (marked and ours != row.chain):
                    after["keyed_chain"] = partial_hash(row.chain)
            elif ours != row.chain and not row.keyed_chain:
                after["keyed_chain"] = keyed_hash(row.chain)
            _advance(session, ours, after["keyed_chain"])
            ending = ours if row.chain == last else ending
            if after != before:
                changed.append({"id": row.id, **after})
        update_with_sql(messages.model, COLUMNS, changed)
    session.chain = ending or session.chain
    if purged:
        session.receipts.update(content_digest="")


def _identity_now(row: Any, identity: Identity, purged: bool) -> dict[str, Any]:
    columns = identity_columns(identity, purged=False)
    if row.digest not in ("", identity.digest):
        columns |= {"digest": hidden_digest(row.digest), "handle": ""}
    known = row.extras is None and not purged and PURGED_MARK not in dumps(row.raw)
    if row.extras != columns["extras"] and identity.role is Role.ASSISTANT and not known:
        columns["extras"] = None
    return columns


def complete_old_hashes(
    owner: Owner, key: str, messages: Sequence[ReceivedMessage], hashes: Sequence[str]
) -> None:
    """Lets a session that the first release purged be recognised by all that its client sends.

    Only the content of its messages was hashed before the purge. A history with that content is
    the session's if its details are the stored ones too, as they are or once they are screened.
    """
    if not any_keyed():
        return
    secret = hashing_key()
    places = {partial_hash(hash, secret): at for at, hash in enumerate(hashes) if hash}
    sessions = Session.objects.filter(
        id=OuterRef("session"), **owner_fields(owner), key__in=key_forms(key)
    )
    rows = Message.objects.filter(Exists(sessions)).exclude(keyed_chain="")
    rows = rows.only("session", "chain", "keyed_chain")
    found = [row for batch in batches(places) for row in rows.filter(keyed_chain__in=batch)]
    for session in Session.objects.filter(id__in={row.session_id for row in found}):
        left = hooks.screen(session.id).scrub_messages(messages[:], parts=True)
        own = list(chain_hashes(map(_as_kept, left)))
        for row in (row for row in found if row.session_id == session.id):
            at = places[row.keyed_chain]
            if row.chain == own[at] or row.chain[HASH_LENGTH:] == hashes[at][HASH_LENGTH:]:
                Message.objects.filter(id=row.id).update(keyed_chain=keyed_hash(hashes[at], secret))


def _as_kept(received: ReceivedMessage) -> values.Message:
    """A screened message as `rehash` would read it. Its own parts may have lost their bodies."""
    return _read(received.raw, received.message.dialect).message


def _read(raw: Any, dialect: Dialect) -> ReceivedMessage:
    try:
        return read_message(raw, dialect)
    except BadInput:  # a purge has taken a word of the format itself
        return read_message({"role": "user", "content": dumps(raw)}, dialect)


def _advance(session: Any, hash: str, keyed: str) -> None:
    if keyed and not session.chain and session.key.startswith(IMPORT_PREFIX):
        session.key = hashed_key(session.key)  # it may be a hash of this opening
    session.chain = hash
