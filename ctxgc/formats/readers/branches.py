"""Finding the branch that was on the screen, in a tree of edits and regenerated replies."""

from collections.abc import Mapping
from typing import Any

from ctxgc.formats.dialects.chat_messages import read_timestamp
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.values import Skipped


def ancestry(parents: Mapping[str, str], leaf: str) -> list[str]:
    """The ids from the root to the leaf. Ends at a parent that is missing, or in a loop."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))


def active_branch(
    parents: Mapping[str, str], messages: Mapping[str, Any], leaf: str, draft: Draft
) -> list[str]:
    """The ids of the messages that lead to `leaf`, or to the newest leaf if that one is missing."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [id for id in parents if id not in inner] or list(parents)
        leaf = max(reversed(leaves), key=lambda id: _timestamp(messages.get(id)), default="")
    path = ancestry(parents, leaf)
    kept = [id for id in path if id in messages]
    others = len(messages) - len(kept)
    if others and path and parents[path[0]]:
        reason = f"its parent is missing, so {others} more could not be placed"
        draft.skipped.append(Skipped(f"message {path[0]}", reason))
    else:
        draft.omit(Omission.BRANCH, count=others)
    return kept


def _timestamp(message: Any) -> float:
    time = read_timestamp(message) if isinstance(message, dict) else None
    return time.timestamp() if time else 0
