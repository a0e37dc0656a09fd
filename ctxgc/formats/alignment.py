"""Lining a resent history up with the stored one, when system messages have come, gone or moved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# For each stored message and then each new one, its place in what the client sent.
# None is a system message that the client no longer sends.
Order = list[int | None]


class Instruction(NamedTuple):
    """A system or developer message."""

    id: int
    form: str  # all that it is but for its text, which alone can be revised
    text: str
    pruned: bool = False


# By which two are taken for the same, given how many other messages precede each. The surest first.
_LIKENESSES: tuple[Callable[[Instruction, int], object], ...] = (
    lambda each, said: (each.form, each.text, said),
    lambda each, _: (each.form, each.text),
    lambda each, said: (each.form, said),
    lambda each, _: (each.form, each.pruned),  # so a prune does not swallow an unrelated one
)


def align(
    stored: Sequence[Instruction], held: int, sent: Sequence[Instruction], length: int
) -> Order:
    """For `held` stored messages and `length` sent ones, which but for these begin alike."""
    partners = _partners(stored, sent)
    instructing, slots = {each.id - 1 for each in sent}, {each.id for each in stored}
    said = (place for place in range(length) if place not in instructing)
    order = [partners.get(id) if id in slots else next(said) for id in range(1, held + 1)]
    placed = {place for place in order if place is not None}
    end = max(placed - instructing, default=-1)
    new = [place for place in range(length) if place not in placed]
    # History only grows at its end, so that is where one goes that has appeared further back.
    return [*order, *sorted(new, key=lambda place: place < end)]


def _partners(stored: Sequence[Instruction], sent: Sequence[Instruction]) -> dict[int, int]:
    ours, theirs = (
        {each: each.id - n for n, each in enumerate(side, 1)} for side in (stored, sent)
    )
    partners = {}
    for likeness in _LIKENESSES:
        free: dict[object, list[Instruction]] = {}
        for each, said in reversed(ours.items()):
            free.setdefault(likeness(each, said), []).append(each)
        for each, said in list(theirs.items()):
            if alike := free.get(likeness(each, said)):
                partners[alike[-1].id] = each.id - 1
                del ours[alike.pop()], theirs[each]
    return partners
