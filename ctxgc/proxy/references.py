"""Requests that refer to earlier replies by id, as with `previous_response_id`.

What they refer to is filled in from the session, so they can be collected like any other.
"""

import hashlib
from collections.abc import Sequence

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.interface import PURGED, DialectModule, References
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.hash_chain import UNSEEN
from ctxgc.formats.values import Json
from ctxgc.llm.tools import PROXY_TOOLS
from ctxgc.models import Exchange, Session, Token
from ctxgc.sessions.lookups import BATCH_SIZE, batches, get_session
from ctxgc.sessions.resending.keys import HIDDEN_PREFIX
from ctxgc.sessions.resending.rehash import has_keyed_hashes


def remember_reply(exchange: Exchange, reply: Reply, ids: Sequence[int]) -> None:
    """`ids` are those of the request's messages and the reply, if the session has them."""
    exchange.reply_hash = _hash(exchange.token, reply.id)
    exchange.item_hash = _hash(exchange.token, reply.first_item)
    exchange.history = ranges = list[list[int]]()
    for id in ids:
        if ranges and ranges[-1][1] == id - 1:
            ranges[-1][1] = id
        else:
            ranges.append([id, id])
    exchange.save(update_fields=["reply_hash", "item_hash", "history"])


def find_exchange(token: Token, references: References) -> Exchange | None:
    """The newest of this token's that gave something referred to."""
    if not (references.reply or references.items):
        return None
    if references.reply:
        column, ids = "reply_hash", [references.reply]
    else:
        column, ids = "item_hash", list(references.items[-BATCH_SIZE:])
    rows = Exchange.objects.filter(**{f"{column}__in": [_hash(token, id) for id in ids]})
    found = max(rows.exclude(**{column: ""}), key=lambda row: row.id, default=None)
    own = found and token.sessions.filter(id=found.session_id or "", purging=False).exists()
    return found if own else None


def whole_request(body: Json, module: DialectModule, earlier: Exchange) -> Json:
    session = get_session(earlier.session_id or "")
    ids = [id for first, last in earlier.history for id in range(first, last + 1)]
    purged = _purged_replies(session)
    if purged and not module.references(body).reply:
        ids += sorted(purged.difference(ids))  # a copy that has replaced one has no item ids
    messages = _as_the_client_has_them(session, ids)
    if purged is not None:
        messages = [{**raw, PURGED: id in purged} for id, raw in zip(ids, messages, strict=True)]
    return module.with_history(body, messages, session.tools)


def _purged_replies(session: Session) -> set[int] | None:
    """None if no purge has changed the session."""
    replies = session.messages.filter(role=Role.ASSISTANT, digest__startswith=HIDDEN_PREFIX)
    return set(replies.values_list("number", flat=True)) if has_keyed_hashes(session) else None


def _as_the_client_has_them(session: Session, ids: Sequence[int]) -> list[Json]:
    """A reply in which the model recalled something is joined, without those calls."""
    rows = session.messages.values_list("number", "raw")
    raws = {id: raw for batch in batches(ids) for id, raw in rows.filter(number__in=batch)}
    unseen = dict(rows.filter(digest=UNSEEN)) if session.recall == Session.Recall.OFFERED else {}
    for id, raw in raws.items():
        if raw["role"] == "assistant" and (id - 1 in unseen or id + 1 in unseen):
            rounds, before = [raw], id
            while (before := before - 1) in unseen:
                rounds[:0] = [unseen[before]] * (unseen[before]["role"] == "assistant")
            blocks = (b for r in rounds if isinstance(r["content"], list) for b in r["content"])
            raws[id] = {**raw, "content": [b for b in blocks if b.get("name") not in PROXY_TOOLS]}
    return [raws[id] for id in ids]


def _hash(token: Token, id: str) -> str:
    text = f"{token.id}:{id}".encode(errors="replace")
    return hashlib.blake2b(text, digest_size=16).hexdigest() if id else ""
