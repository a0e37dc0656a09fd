"""What a model is told about its own context: headers, index, session block and instructions."""

from collections.abc import Iterator, Sequence

from ctxgc.engine.expiry import remaining_depth
from ctxgc.engine.heap import Heap, PrunedRange
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import UNLIMITED, Policy
from ctxgc.engine.values import Message, Part, State

# Fixed room for log records, because the run that is being planned will add one.
LOG_TOKENS = 100
# The index lists only the newest prunes, or it would grow with the history.
MAX_PRUNED_LINES = 40
BUDGET_PER_PRUNED_LINE = 400


def message_header(message: Message) -> str:
    time = f" · {message.time:%Y-%m-%d %H:%M:%S} UTC" if message.time else ""
    return f"[message {message.id} · {_author(message)}{time}]"


def part_header(part: Part) -> str:
    return f"[part {part.id} · {part.kind} · {part.tokens} tokens]"


def added_system_text(policy: Policy) -> str:
    """What the policy adds to the system text: its instructions, and the operator's notes."""
    sections = [instructions_text(policy)] if policy.instructions else []
    if policy.standing_notes:
        notes = (f"- {note}" for note in policy.standing_notes)
        sections.append("\n".join(["## Standing notes from the operator", *notes]))
    return "\n\n".join(sections)


def instructions_text(policy: Policy) -> str:
    lines = [
        "## Your context is garbage-collected",
        "This conversation is made of messages, and each message of parts. Both have numeric ids."
        " A part has one of three states. AUTO: the collector may shorten or remove it."
        " PINNED: it stays word for word. PRUNED: it is left out. A tool call and its result"
        " share a state. Nothing is ever deleted from the stored history.",
    ]
    if policy.inband_metadata:
        lines.append(
            "The bracketed lines before messages and parts give their ids. The collector adds"
            " them: never write one yourself."
        )
    if policy.consolidated_index:
        lines.append(
            "A context index follows the last message and lists the ids. The collector adds it:"
            " it is not from the user and needs no reply."
        )
    if policy.expire:
        lines.append(
            "A part's depth is the number of messages after it, tool results not counted."
            f" An AUTO part is replaced by a stub at its max depth: {_describe_depths(policy)}."
        )
    lines.append(
        "If you have these tools, pin what you will need later and prune what you are done with,"
        " by set_part_pruning_state or set_message_pruning_state. recall returns the original"
        " behind a stub, and search_full_conversation_history finds what has been removed."
    )
    return "\n\n".join(lines)


def session_block(heap: Heap, used: int) -> str:
    limits = heap.limits
    lines = [
        "## Session",
        f"- Id: {heap.session or 'none'}",
        f"- Model: {shorten(heap.model.name, 80) or 'unknown'}",
        f"- In use: {used} tokens of a budget of {limits.budget}; window {limits.window}",
        f"- Max depths: {_describe_depths(heap.policy)}",
    ]
    running = [heap.parts[id] for id in heap.cursor.open_calls if id in heap.parts]
    if calls := [f"part {p.id} {p.tool}" for p in running if p.state is not State.PRUNED]:
        lines.append(f"- Tool calls still running: {', '.join(calls)}")
    return "\n".join(lines)


def log_block(heap: Heap, records: Sequence[str]) -> str:
    """The newest log records that fit in LOG_TOKENS."""
    lines = list(records)
    while lines:
        text = "\n".join(["", "- Latest log records:", *(f"  - {line}" for line in lines)])
        if heap.meter.count(text) <= LOG_TOKENS:
            return text
        del lines[0]
    return ""


def context_index(heap: Heap) -> str:
    return "\n".join(["## Context index", *_index_lines(heap)])


def _index_lines(heap: Heap) -> Iterator[str]:
    max_lines = min(MAX_PRUNED_LINES, 1 + heap.limits.budget // BUDGET_PER_PRUNED_LINE)
    pruned = heap.notes.pruned[-max_lines:]
    # Prunes up to this message id are too old to be listed one by one.
    unlisted = heap.notes.pruned[-max_lines - 1].last if len(heap.notes.pruned) > max_lines else 0
    listed = 0
    for message in sorted(heap.messages, key=lambda message: message.id):
        parts = [part for part in message.parts if part.present]
        if parts:
            yield from _gap_lines(listed + 1, message.id - 1, pruned, unlisted)
            yield f"- Message {message.id}, {_author(message)}"
            yield from (f"  - {index_line(part, message, heap)}" for part in parts)
            for entry in pruned:
                if entry.first == message.id and entry.part not in (0, *(p.id for p in parts)):
                    yield f"  - Part {entry.part}, {State.PRUNED}"
            listed = message.id
    yield from _gap_lines(listed + 1, heap.cursor.message, pruned, unlisted)


def index_line(part: Part, message: Message, heap: Heap) -> str:
    details = [f"Part {part.id}", part.kind, f"{part.tokens} tokens", part.state]
    left = remaining_depth(part, message, heap.cursor.turn, heap.policy)
    if not part.live:
        details.append(part.fate)
    elif part.state is State.AUTO and left is not None:
        details.append(f"depth left {max(left, 0)}")
    return ", ".join(details) + ("" if part.state is State.PRUNED else f": {part.hint}")


def _gap_lines(
    first: int, last: int, pruned: Sequence[PrunedRange], unlisted: int
) -> Iterator[str]:
    """The lines for a range of messages of which nothing is in the payload."""

    def collected(end: int) -> Iterator[str]:
        return _range_line(first, end, "collected or pruned" if first <= unlisted else "collected")

    for entry in [entry for entry in pruned if max(entry.first, first) <= min(entry.last, last)]:
        if entry.part:
            yield from collected(entry.last)
            yield f"  - Part {entry.part} of message {entry.last}, {State.PRUNED}"
        else:
            yield from collected(entry.first - 1)
            yield from _range_line(max(entry.first, first), min(entry.last, last), State.PRUNED)
        first = entry.last + 1
    yield from collected(last)


def _range_line(first: int, last: int, status: str) -> Iterator[str]:
    if first == last:
        yield f"- Message {first}: {status}"
    elif first < last:
        yield f"- Messages {first}-{last}: {status}"


def _author(message: Message) -> str:
    return f"{message.role} {shorten(message.author, 40)}".rstrip()


def _describe_depths(policy: Policy) -> str:
    depths = {
        "text": policy.max_depth_text,
        "tool call": policy.max_depth_tool_call,
        "thought": policy.max_depth_thought,
        "blob": policy.max_depth_blob,
        **{f"tool {name}": depth for name, depth in sorted(policy.tool_max_depths.items())},
    }
    return ", ".join(f"{k} {'unlimited' if v == UNLIMITED else v}" for k, v in depths.items())
