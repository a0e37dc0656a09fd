"""A stored message that its client now sends in another version.

Changed text or arguments become a revision of the part. A result or an image that the client has
cleared keeps its content, for recall and pins, and is masked with what the client sends instead.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import zip_longest

from ctxgc.engine.intake import split_into_parts
from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.formats.blocks import block_text
from ctxgc.formats.cache_markers import without_markers
from ctxgc.formats.hash_chain import Identity, extra_fields
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import ReceivedMessage
from ctxgc.llm.tools import PROXY_TOOLS
from ctxgc.models import Part as PartRow
from ctxgc.models import Revision, Session
from ctxgc.sessions.heap import load_messages
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.resending.keys import HIDDEN_PREFIX
from ctxgc.sessions.resending.request import Resent


@dataclass(frozen=True, slots=True)
class Revised:
    id: int
    received: ReceivedMessage
    chain: str
    identity: Identity
    purged: bool  # `received` lacks something that was purged
    texts: dict[int, str] = field(default_factory=dict)  # by part
    cleared: dict[int, str | None] = field(default_factory=dict)  # by part; None if nothing is left


def revision_of(
    session: Session, id: int, resent: Resent, position: int, joined: bool
) -> Revised | None:
    """None if the stored message's parts can't take the new version.

    Of a reply that was `joined` from several rounds for the client, only the calls are compared.
    """
    row, sent = session.messages.filter(number=id), resent.messages[position]
    (received,) = hooks.screen(session.id).scrub_messages([sent], [id], parts=True, rebound=True)
    if received is not sent and not row.filter(digest__startswith=HIDDEN_PREFIX).exists():
        return None  # only a message that is stored anew gets keyed hashes
    (old,), new = load_messages(PartRow.objects.filter(message__in=row)), received.message
    if joined:
        old, new = _with_client_calls(old), _with_client_calls(new)
    if old.role is not Role.ASSISTANT and _extra_values(old) != _extra_values(new):
        return None
    edits = Revision.objects.filter(part__message__in=row, number=0, replaced_by__kind="edit")
    unedited = dict(edits.values_list("part__number", "text"))
    hashes = resent.hashes[position], resent.identities[position]
    for parts in (list(split_into_parts(new)), new.parts):
        revised = Revised(id, received, *hashes, purged=received is not sent)
        pairs = _paired_parts(old.parts, parts)
        if pairs is not None and all(
            (theirs and unedited.get(ours.id) == theirs.text) or _take(revised, ours, theirs)
            for ours, theirs in pairs
        ):
            return revised
    return None


def _with_client_calls(reply: Message) -> Message:
    calls = (p for p in reply.parts if p.kind is Kind.TOOL_CALL and p.tool not in PROXY_TOOLS)
    return replace(reply, parts=tuple(calls))


def _extra_values(message: Message) -> Counter[str]:
    return Counter(dumps([name, value]) for _, name, value in extra_fields(message))


def _paired_parts(
    old: Sequence[Part], new: Sequence[Part]
) -> list[tuple[Part, Part | None]] | None:
    """The parts that differ. None if the new version has a part more. Thoughts are not compared."""
    old, new = ([part for part in side if part.kind is not Kind.THOUGHT] for side in (old, new))
    a, b = ([(p.kind, p.call_id, p.text, dumps(_media(p))) for p in side] for side in (old, new))
    pairs: list[tuple[Part, Part | None]] = []
    for tag, i, i_end, j, j_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if j_end - j > i_end - i:
            return None
        pairs += zip_longest(old[i:i_end], new[j:j_end]) if tag != "equal" else ()
    return pairs


def _media(part: Part) -> list[object]:
    blocks = part.body if isinstance(part.body, list) else [part.body]
    return [without_markers(block) for block in blocks if block and block_text(block) is None]


def _take(revised: Revised, old: Part, new: Part | None) -> bool:
    """Notes how the part changes. False if it can't change so."""
    if old.kind in (Kind.TEXT, Kind.BLOB) and (new is None or new.kind is Kind.TEXT):
        if old.kind is Kind.BLOB:
            revised.cleared[old.id] = new.text if new else None
        elif old.text != (text := new.text if new else ""):
            revised.texts[old.id] = text
    elif new is None or (old.kind, old.call_id) != (new.kind, new.call_id) or _media(new):
        return False
    elif old.kind is Kind.TOOL_CALL:
        # A call that is not being sent is left as it is, and with it any summary of it.
        if old.present and json.loads(old.text) != json.loads(new.text):
            revised.texts[old.id] = new.text
        return old.tool == new.tool
    elif _media(old) or len(new.text) < len(old.text):
        revised.cleared[old.id] = new.text
    else:
        revised.texts[old.id] = new.text
    return True
