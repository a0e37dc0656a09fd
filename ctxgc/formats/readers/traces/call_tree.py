"""Joins model calls into trees of messages, in which each message is held once.

A call continues from the newest reply that it sends back. What it sends before that reply is known
already, so a window that was trimmed, masked or summarized changes nothing. Retries, edits and side
calls become branches.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

from ctxgc.engine.values import Kind, Role
from ctxgc.formats.hash_chain import keyed_digest
from ctxgc.formats.readers.traces.messages import ModelCall
from ctxgc.formats.values import ReceivedMessage

# Shorter replies, and call ids such as "call_1", also occur in other conversations.
MIN_DISTINCTIVE_CHARS = 80
MIN_DISTINCTIVE_ID_CHARS = 12
# Of replies that are all alike, only the newest are looked at.
MAX_ALIKE = 200


@dataclass(eq=False, slots=True)
class Node:
    received: ReceivedMessage | None  # None for the root of a tree
    call: ModelCall  # the first that had this message
    digest: str = ""
    generated: bool = False  # it is that call's reply, and not a part of its input
    children: list["Node"] = field(default_factory=list)


class CallTree:
    def __init__(self) -> None:
        self.nodes: list[Node] = []  # each comes after its parent
        self.revised: set[str] = set()  # messages that were sent only in an earlier place
        self._digests: set[str] = set()
        self._known: defaultdict[Hashable, list[Node]] = defaultdict(list)

    def add(self, call: ModelCall, session: str) -> None:
        """Calls are added in the order in which they were made."""
        messages = [*call.sent, *call.reply]
        digests = list(map(digest_of, messages))
        chain = list(accumulate(digests, lambda before, own: _hash(before + own)))
        scope = session or call.span.trace
        system = _hash("".join(map(digest_of, call.system)))

        def keys(at: int) -> Iterator[Hashable]:
            """What a message is known by, the surest first. Sessions never share a key."""
            message = messages[at].message
            if message.role is Role.ASSISTANT:
                if ids := _distinctive_ids(messages[at]):
                    yield session, digests[at], *ids
                yield from (("history", where, chain[at]) for where in (scope, session))
                yield "reply", scope, digests[at]
                if sum(len(part.text) for part in message.parts) >= MIN_DISTINCTIVE_CHARS:
                    yield "reply", session, digests[at]

        node, start = None, 0
        for at in reversed(range(len(call.sent))):
            if node := self._find(*keys(at), ("input", scope, system, chain[at])):
                start = at + 1
                break
        node = node or self._continued(call, session) or self._new(None, call)
        self.revised |= set(digests[:start]) - self._digests
        ids = _same_ids(messages[start - 1], node) if start else {}
        for at in range(start, len(messages)):
            generated = at >= len(call.sent)
            alike = (child for child in node.children if child.digest == digests[at])
            known = None if generated else next(alike, None)
            if not known:
                known = self._new(_with_id(messages[at], ids), call, digests[at], generated)
                node.children.append(known)
            node, ids = known, _same_ids(messages[at], known) or ids
            if generated:
                own = [("call", session, id) for id in _call_ids(messages[at])]
                self._note(node, *keys(at), *own, ("response", call.response_id))
            elif at == len(call.sent) - 1:
                self._note(node, ("input", scope, system, chain[at]))

    def _continued(self, call: ModelCall, session: str) -> Node | None:
        """Where the provider holds the history, a call sends only what is new."""
        if call.previous_response_id:
            return self._find(("response", call.previous_response_id))
        first = call.sent[0].raw.get("tool_call_id", "") if call.sent else ""
        distinctive = len(first) >= MIN_DISTINCTIVE_ID_CHARS
        return self._find(("call", session, first)) if distinctive else None

    def _find(self, *keys: Hashable) -> Node | None:
        """Of several that fit, the newest that nothing has continued from."""
        for key in keys:
            if found := self._known.get(key):
                return max(reversed(found[-MAX_ALIKE:]), key=lambda node: not node.children)
        return None

    def _note(self, node: Node, *keys: Hashable) -> None:
        for key in dict.fromkeys(keys):
            self._known[key].append(node)

    def _new(
        self,
        received: ReceivedMessage | None,
        call: ModelCall,
        digest: str = "",
        generated: bool = False,
    ) -> Node:
        self._digests.add(digest)
        self.nodes.append(Node(received, call, digest, generated))
        return self.nodes[-1]


def digest_of(received: ReceivedMessage) -> str:
    """A hash without reasoning or call ids, which libraries drop and rewrite between calls."""
    said = [
        [part.tool, json.loads(part.text)] if part.kind is Kind.TOOL_CALL else part.text.strip()
        for part in received.message.parts
        if part.kind is not Kind.THOUGHT
    ]
    return _hash(json.dumps([received.message.role, said], sort_keys=True))


def _hash(text: str) -> str:
    return keyed_digest(text.encode(), b"")


def _call_ids(received: ReceivedMessage | None) -> list[str]:
    parts = received.message.parts if received else ()
    return [part.call_id for part in parts if part.kind is Kind.TOOL_CALL]


def _distinctive_ids(received: ReceivedMessage) -> list[str]:
    return [id for id in _call_ids(received) if len(id) >= MIN_DISTINCTIVE_ID_CHARS]


def _same_ids(sent: ReceivedMessage, node: Node) -> dict[str, str]:
    """From the ids of a reply's calls as it was sent back, to those that it is held with."""
    return dict(zip(_call_ids(sent), _call_ids(node.received), strict=False))


def _with_id(received: ReceivedMessage, ids: dict[str, str]) -> ReceivedMessage:
    if (id := received.raw.get("tool_call_id", "")) not in ids:
        return received
    return replace(received, raw={**received.raw, "tool_call_id": ids[id]})
