"""Apply one action to many sessions."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from ctxgc.engine.plain_text import pluralize
from ctxgc.errors import BadInput, Refused

# Bulk actions run inside a web request.
MAX_SESSIONS = 200


@dataclass(frozen=True, slots=True)
class BulkResult:
    changed: int
    unchanged: int
    refusals: tuple[str, ...]

    def report(self, done: str) -> str:
        """`done` is a template with {} for the number of sessions, such as "Archived {}"."""
        sentences = [f"{done.format(pluralize(self.changed, 'session'))}."] if self.changed else []
        if self.unchanged:
            sentences.append(f"Nothing to do in {pluralize(self.unchanged, 'session')}.")
        if self.refusals:
            sentences.append(
                f"Refused in {pluralize(len(self.refusals), 'session')}; {self.refusals[0]}."
            )
        return " ".join(sentences)


def for_each_session(session_ids: Collection[str], act: Callable[[str], object]) -> BulkResult:
    """A refusal in one session does not stop the rest. `act` returns falsy if nothing changed."""
    if not 1 <= len(session_ids) <= MAX_SESSIONS:
        raise BadInput(f"select from 1 to {MAX_SESSIONS} sessions")
    results, refusals = [], []
    for id in dict.fromkeys(session_ids):
        try:
            results.append(bool(act(id)))
        except Refused as refusal:
            refusals.append(f"{id[:32]}: {refusal}")
    return BulkResult(results.count(True), results.count(False), tuple(refusals))
