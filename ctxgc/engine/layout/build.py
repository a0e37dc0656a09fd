"""Building the payload from a heap: its messages, in an order that providers accept."""

import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

from ctxgc.engine import compaction_blocks, hosted_tools, running_calls
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.note_text import NOTE_LABEL, SUMMARY_HEADING, has_label
from ctxgc.engine.keep.summary_section import NO_FINDINGS, summary_section
from ctxgc.engine.layout import context_metadata
from ctxgc.engine.layout.payload import Payload, PayloadEntry, Piece, TokenCategory
from ctxgc.engine.layout.pieces import PieceBuilder, separator_tokens, token_category
from ctxgc.engine.order import in_client_order
from ctxgc.engine.reasoning import needs_reasoning_field
from ctxgc.engine.tokens import MESSAGE_TOKENS, PRIMING_TOKENS
from ctxgc.engine.values import Kind, Message, Part, Role

OPENING_FILLER = "[The conversation begins.]"
NO_RESULT = "[No result was recorded: the call was interrupted.]"
GAP_FILLER = "[Some messages are left out here.]"
NOTE_FILLER = "[Earlier work is left out here. Notes on it follow.]"

_UNSAFE_IN_ID = re.compile(r"[^\w-]", re.ASCII)
# All that the messages' layout depends on, besides the messages.
_LAYOUT_INPUTS = operator.attrgetter(
    *("policy", "meter", "tool_tokens", "notes.anchor", "notes.horizon", "notes.summary"),
    *("notes.note.text", "notes.note.tokens", "notes.ledger.text", "notes.ledger.tokens"),
)


def build_payload(heap: Heap, *, sending: bool = False, log: Sequence[str] = ()) -> Payload:
    """Build the next payload.

    A last call with no result is left open, since the result may still arrive. With `sending`, the
    model is being called now, so that call gets a placeholder result.
    """
    heap = compaction_blocks.with_block_first(_with_system_text_first(in_client_order(heap)))
    cached = heap.layout_cache[0]
    layout = cached.copy(heap) if cached and cached.is_prefix_of(heap) else _Layout(heap)
    # Cache the state before the last message, which may still be replaced.
    layout.advance(len(heap.messages) - 1)
    heap.layout_cache[0] = layout.copy(heap.without_caches())
    layout.advance(len(heap.messages))
    return layout.finish(sending, log)


def _with_system_text_first(heap: Heap) -> Heap:
    """Move a sub-agent's own first system messages before the messages that it inherited."""
    if not heap.inherited:
        return heap
    instructing = {message.id for message in heap.messages if message.role.is_system}
    following = itertools.count(heap.inherited + 1)
    leading = set(itertools.takewhile(instructing.__contains__, following))
    return replace(heap, messages=tuple(sorted(heap.messages, key=lambda m: m.id not in leading)))


def safe_call_id(id: str) -> str:
    """The call id in characters that every provider accepts. Ids are unique in this form too."""
    return _UNSAFE_IN_ID.sub("_", id)


def earlier_call_label(result: Part, *, with_status: bool = True) -> str:
    """What goes before a result that has to be sent as text."""
    failed = ", which failed" * (with_status and result.fields.get("status") == "failed")
    return f"[A result for the earlier call {result.call_id or result.tool}{failed}:]\n"


def measure_payload(heap: Heap) -> int:
    """The payload's size in counted tokens, including reserved room."""
    return build_payload(heap).counted


def counting_log(heap: Heap, payload: Payload, log: Sequence[str]) -> Payload:
    """A payload that was built with no `log`, with the shares that it has with this one."""
    shares = payload.shares.copy()
    shares[TokenCategory.METADATA] += heap.meter.count(context_metadata.log_block(heap, log))
    total = shares.total() - shares[TokenCategory.CALIBRATION]
    shares[TokenCategory.CALIBRATION] = math.ceil(total * heap.limits.calibration) - total
    return replace(payload, shares=shares)


class _Layout:
    """Builds a payload message by message. A copy can resume later, after an append."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.entries: list[PayloadEntry] = []
        fixed = Counter(
            {TokenCategory.TOOLS: heap.tool_tokens, TokenCategory.METADATA: PRIMING_TOKENS}
        )
        self.tally = PieceBuilder(heap, fixed)
        self.waiting: dict[int, str] = {}  # the id sent for each call that has no result yet
        self.unfinished: dict[int, str] = {}  # and for each whose last result says "running"
        self.orphan_results: list[tuple[Message, Part]] = []  # results that have no call to follow
        self.call_ids: set[str] = set()
        self.running: dict[str, int] = {}  # the entry of each hosted call that has no result yet
        self.position = 0  # how many of the heap's messages are laid out
        self.last_message = self.last_part = 0  # the ids last laid out
        self.intact = not heap.inherited  # everything so far is live
        self.user_seen = False
        self.notes_due = any(text and not _no_findings(text) for text in heap.notes.texts)
        self.ends_with_note = False  # the last entry is the note: never merge user text into it
        self.instructions_due = heap.policy.instructions or bool(heap.policy.standing_notes)

    def is_prefix_of(self, heap: Heap) -> bool:
        """Whether the entries so far are also the start of that heap's payload."""
        if _LAYOUT_INPUTS(self.heap) != _LAYOUT_INPUTS(heap) or self.position >= len(heap.messages):
            return False
        return all(map(operator.is_, self.heap.messages[: self.position], heap.messages))

    def copy(self, heap: Heap) -> "_Layout":
        other = copy(self)
        other.heap, other.entries = heap, self.entries[:]
        other.tally = PieceBuilder(heap, self.tally.shares.copy())
        other.waiting, other.running = {**self.waiting}, {**self.running}
        other.unfinished = {**self.unfinished}
        other.orphan_results, other.call_ids = self.orphan_results[:], {*self.call_ids}
        return other

    def advance(self, end: int) -> None:
        for message in self.heap.messages[self.position : max(end, 0)]:
            self.position += 1
            if parts := [part for part in message.parts if part.present]:
                for part in parts:
                    # Until a run sets the horizon, a gap is one that the client has made.
                    follows = part.id == self.last_part + 1 or not self.heap.notes.horizon
                    self.intact &= part.live and follows
                    self.last_part = part.id
                self.add(message, parts)
                self.last_message = message.id

    def finish(self, sending: bool, log: Sequence[str]) -> Payload:
        heap, shares = self.heap, self.tally.shares
        reserved = 0
        pending = not sending and any(id in self.waiting for id in heap.cursor.open_calls)
        if pending:
            reserved = len(self.waiting) * (MESSAGE_TOKENS + heap.meter.count(NO_RESULT))
            self.waiting.clear()
        self.close_calls()
        self.add_instructions()
        if not pending:
            self.add_notes()
        self.ensure_user()
        if heap.policy.consolidated_index:
            reserved += self.add_index(pending, log)
        total = shares.total()
        shares[TokenCategory.CALIBRATION] = self.calibrated(total) - total
        # The index moves at every turn, which changes the text before any signed reasoning.
        index_moves = heap.policy.consolidated_index and any(m.signed for m in heap.messages)
        unbound = heap.notes.unbound or index_moves
        entries, counted = tuple(self.entries), total + reserved
        return Payload(
            entries, shares, counted, unbound, heap.model.name, needs_reasoning_field(heap)
        )

    def add(self, message: Message, parts: list[Part]) -> None:
        notes = self.heap.notes
        if 0 < notes.horizon <= notes.anchor < message.id and not self.must_be_first(parts):
            self.add_notes()  # they ended the last payload, so they must stay here
        others = [part for part in parts if part.kind is not Kind.TOOL_RESULT]
        if len(others) < len(parts) and all(
            p.kind is Kind.TEXT and p.live and not p.text for p in others
        ):
            others = []  # the client has taken back the text that it sent beside its results
        for part in parts:
            if part.kind is Kind.TOOL_RESULT:
                self.add_result(message, part)
        if others or not self.waiting:
            self.close_calls()
        if not others:
            return
        self.prepare_for(message, others)
        pieces = self.tally.headers(message, others) + [self.piece(message, p) for p in others]
        if self.instructions_due and message.role.is_system and not message.is_empty_system:
            self.instructions_due = False
            pieces.append(
                self.tally.added_text(context_metadata.added_system_text(self.heap.policy))
            )
        self.emit(message.role, pieces, message, token_category(message, others[0]))
        for part in others:
            if hosted_tools.is_call(part):
                self.running[part.call_id] = len(self.entries) - 1
            elif hosted_tools.is_result(part):
                self.running.pop(part.call_id, None)

    def must_be_first(self, parts: list[Part]) -> bool:
        return not self.user_seen and compaction_blocks.is_block(parts[0])

    def prepare_for(self, message: Message, parts: list[Part]) -> None:
        """Add the instructions, notes and filler messages that must precede this message."""
        if message.role.is_system:
            if _is_restricted_system_message(message):
                self.prepare_for_system_message(message)
            return
        self.add_instructions()
        if message.id > self.heap.notes.anchor and not self.must_be_first(parts):
            self.add_notes()
        if message.role is Role.ASSISTANT:
            self.ensure_user()
            if message.id > self.last_message + 1:
                self.end_reply()

    def prepare_for_system_message(self, message: Message) -> None:
        if any(part.kind is Kind.OPAQUE for part in message.parts):
            self.add_instructions()
            self.ensure_user()  # a change of tools is refused in the leading system text
        last = self.entries[-1].pieces[-1].part if self.entries else None
        if not (last and hosted_tools.is_result(last)):
            self.end_reply()

    def end_reply(self) -> None:
        """Add a filler user message after a reply, unless a hosted call still awaits its result."""
        if self.entries and self.entries[-1].role is Role.ASSISTANT and not self.running:
            self.emit(Role.USER, [self.tally.added_text(GAP_FILLER)])

    def is_restricted_at(self, at: int) -> bool:
        return self.user_seen and _is_restricted_system_message(self.entries[at].origin)

    def emit(
        self,
        role: Role,
        pieces: list[Piece],
        origin: Message | None = None,
        share: TokenCategory = TokenCategory.METADATA,
    ) -> None:
        if role is Role.USER:
            if self.is_restricted_at(-1) or self.ends_with_note:
                self.emit(Role.ASSISTANT, [self.tally.added_text(GAP_FILLER)])
            self.user_seen, self.running = True, {}
        self.ends_with_note = False
        self.tally.shares[share] += separator_tokens(pieces)
        if origin and role is Role.USER and self.follows_gap(origin):
            self.merge(pieces, origin)
            return
        author = self.heap.meter.count(origin.author) + 1 if origin and origin.author else 0
        self.tally.shares[share] += MESSAGE_TOKENS + author
        self.entries.append(PayloadEntry(role, tuple(pieces), origin, self.intact))

    def follows_gap(self, message: Message) -> bool:
        """Whether we put this user message right after another, which strict templates forbid."""
        if not self.entries or self.entries[-1].role is not Role.USER:
            return False
        last = self.entries[-1].origin
        if message.id > self.heap.notes.horizon:
            # Merging would change a message that has been sent, unless the task has only now come.
            return message.task and last is None
        return last is None or (last.id + 1 < message.id and last.author == message.author)

    def merge(self, pieces: list[Piece], origin: Message) -> None:
        entry = self.entries[-1]
        self.tally.shares[TokenCategory.METADATA] += 1
        self.entries[-1] = replace(entry, pieces=(*entry.pieces, *pieces), origin=origin)

    def piece(self, message: Message, part: Part) -> Piece:
        if part.kind is not Kind.TOOL_CALL:
            return self.tally.piece(message, part)
        call_id = self.waiting[part.id] = self.unique_id(part)
        return self.tally.piece(message, part, call_id=call_id)

    def unique_id(self, call: Part) -> str:
        """Ids repeat in real histories, and strict providers refuse that."""
        id = call.call_id or f"call_{call.id}"
        while safe_call_id(id) in self.call_ids:
            id = f"{id[:28]}_{call.id}" if len(id) > 39 or id == call.call_id else f"{id}x"
        self.call_ids.add(safe_call_id(id))
        return id

    def add_result(self, message: Message, part: Part) -> None:
        late = part.group in self.unfinished
        if not (late or part.group in self.waiting):
            self.orphan_results.append((message, part))
            return
        inband = self.heap.policy.inband_metadata
        label = f"{context_metadata.message_header(message)}\n" if inband else ""
        call_id = (self.unfinished if late else self.waiting).pop(part.group)
        piece = self.tally.piece(message, part, label, call_id)
        if running_calls.is_running(part):
            self.unfinished[part.group] = call_id
        if late:
            piece = replace(piece, late=True)
            # A format that has no running calls sends it as text, with this label.
            self.tally.added_text(earlier_call_label(part))
            if self.entries[-1].role not in (Role.ASSISTANT, Role.TOOL):
                self.emit(Role.ASSISTANT, [self.tally.added_text(GAP_FILLER)])
        self.emit(Role.TOOL, [piece], message, token_category(message, part))

    def close_calls(self) -> None:
        for call_id in self.waiting.values():
            piece = self.tally.added_text(NO_RESULT)
            self.emit(Role.TOOL, [replace(piece, kind=Kind.TOOL_RESULT, call_id=call_id)])
        self.waiting.clear()
        for message, part in self.orphan_results:
            self.add_instructions()
            # The first release did not tell the status, and its payloads stay as they are.
            label = earlier_call_label(part, with_status=has_label(self.heap.notes))
            self.emit(Role.USER, [self.tally.piece(message, part, label)])
        self.orphan_results.clear()

    def ensure_user(self) -> None:
        if not self.user_seen:
            self.emit(Role.USER, [self.tally.added_text(OPENING_FILLER)])

    def add_instructions(self) -> None:
        if self.instructions_due:
            self.instructions_due = False
            self.emit(
                Role.SYSTEM,
                [self.tally.added_text(context_metadata.added_system_text(self.heap.policy))],
            )

    def add_notes(self) -> None:
        if not self.notes_due:
            return
        self.notes_due = False
        if self.entries and self.entries[-1].role is Role.USER:
            # A filler keeps roles alternating, and leaves the cached task message unchanged.
            self.emit(Role.ASSISTANT, [self.tally.added_text(NOTE_FILLER)])
        self.emit(Role.USER, list(self.note_pieces()))
        self.ends_with_note = has_label(self.heap.notes)

    def note_pieces(self) -> Iterator[Piece]:
        """The note, the summary and the ledger, under the note's label.

        A summary with no note has its own label, and so has a ledger that the first release stored.
        """
        notes, added_text = self.heap.notes, self.tally.added_text
        summary = "" if _no_findings(notes.summary.text) else notes.summary.text
        tokens = notes.summary.tokens
        if has_label(notes):
            yield added_text(notes.note.text or NOTE_LABEL, TokenCategory.NOTE, notes.note.tokens)
            body = summary_section(summary.partition("\n\n")[2], notes.note.text)
            summary = body and f"{SUMMARY_HEADING}\n{body}"
            tokens = self.heap.meter.count(summary) + 1
        if summary:
            yield added_text(summary, TokenCategory.SUMMARY, tokens)
        if notes.ledger.text:
            yield added_text(notes.ledger.text, TokenCategory.LEDGER, notes.ledger.tokens)

    def add_index(self, pending: bool, log: Sequence[str]) -> int:
        """Add the session block, log and index. Returns the unused tokens reserved for the log."""
        heap = self.heap
        count, shares = heap.meter.count, self.tally.shares
        records, index = (
            context_metadata.log_block(heap, log),
            "\n\n" + context_metadata.context_index(heap),
        )
        at = len(self.entries)
        if pending:  # nothing may come between a call and its result
            at = max(i for i, entry in enumerate(self.entries) if entry.role is Role.ASSISTANT)
        at = min([at, *self.running.values()])
        while self.is_restricted_at(at - 1):
            at -= 1
        merging = self.entries[at - 1].role is Role.USER
        shares[TokenCategory.METADATA] += count(index) + (1 if merging else MESSAGE_TOKENS)
        # The block gives a total that includes the block, so it is counted with a larger figure.
        larger = (
            shares.total()
            + count(context_metadata.session_block(heap, 0))
            + 2 * context_metadata.LOG_TOKENS
        )
        block = count(context_metadata.session_block(heap, self.calibrated(larger)))
        shares[TokenCategory.METADATA] += block + count(records)
        used = self.calibrated(shares.total())
        piece = Piece(Kind.TEXT, context_metadata.session_block(heap, used) + records + index)
        if merging:
            entry = self.entries[at - 1]
            self.entries[at - 1] = replace(entry, pieces=(*entry.pieces, piece))
        else:
            self.entries.insert(at, PayloadEntry(Role.USER, (piece,)))
        return context_metadata.LOG_TOKENS - count(records)

    def calibrated(self, tokens: int) -> int:
        return math.ceil(tokens * self.heap.limits.calibration)


def _is_restricted_system_message(message: Message | None) -> bool:
    """Anthropic accepts one only after a user's turn or hosted result, and before a reply."""
    if message is None or message.role is not Role.SYSTEM:
        return False
    return message.dialect.restricts_system_messages and not message.is_empty_system


def _no_findings(summary: str) -> bool:
    return summary.partition("\n\n")[2] == NO_FINDINGS
