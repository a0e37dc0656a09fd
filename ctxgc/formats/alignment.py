"""Match a resent history to the stored one after system messages were added, removed or moved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# For each stored message and then each new one, its index in the client's request. None stands for
# a system message that the client no longer sends.
MessageOrder = list[int | None]


class SystemMessage(NamedTuple):
    """A system or developer message."""

    id: int
    form: str  # everything except the text, which is the only thing that can be revised
    text: str
    pruned: bool = False


# Keys that pair a stored instruction with a sent one, most reliable first. `position` is the number
# of non-system messages before the instruction.
_MATCH_KEYS: tuple[Callable[[SystemMessage, int], object], ...] = (
    lambda each, position: (each.form, each.text, position),
    lambda each, _: (each.form, each.text),
    lambda each, position: (each.form, position),
    lambda each, _: (each.form, each.pruned),  # so a pruned one can't hide an unrelated new one
)


def align_history(
    stored: Sequence[SystemMessage],
    stored_count: int,
    sent: Sequence[SystemMessage],
    sent_count: int,
) -> MessageOrder:
    """Order the sent messages like the stored ones. Their non-system messages must start alike."""
    matches = _match_instructions(stored, sent)
    sent_indexes, stored_ids = {each.id - 1 for each in sent}, {each.id for each in stored}
    other_indexes = (index for index in range(sent_count) if index not in sent_indexes)
    order = [
        matches.get(id) if id in stored_ids else next(other_indexes)
        for id in range(1, stored_count + 1)
    ]
    placed = {index for index in order if index is not None}
    end = max(placed - sent_indexes, default=-1)
    new = [index for index in range(sent_count) if index not in placed]
    # History is append-only, so a system message that was inserted earlier goes to the end.
    return [*order, *sorted(new, key=lambda index: index < end)]


def _match_instructions(
    stored: Sequence[SystemMessage], sent: Sequence[SystemMessage]
) -> dict[int, int]:
    """Map the id of each stored instruction to the index of the sent one that matches it."""
    ours = {each: each.id - n for n, each in enumerate(stored, 1)}
    theirs = {each: each.id - n for n, each in enumerate(sent, 1)}
    matches = {}
    for match_key in _MATCH_KEYS:
        unmatched: dict[object, list[SystemMessage]] = {}
        for each, position in reversed(ours.items()):
            unmatched.setdefault(match_key(each, position), []).append(each)
        for each, position in list(theirs.items()):
            if candidates := unmatched.get(match_key(each, position)):
                matches[candidates[-1].id] = each.id - 1
                del ours[candidates.pop()], theirs[each]
    return matches
