"""What a write needs from purge, search and summaries.

Those features import this package, so it can't import them. `apps.py` fills `hooks` at start-up.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ctxgc.engine.triggers import Trigger
from ctxgc.formats.archive import ArchiveRow
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.models import Job, Part, Session
from ctxgc.models.token import Owner
from ctxgc.sessions.actor import Actor


class SearchablePart(NamedTuple):
    """The fields of a part that are indexed."""

    part_id: int
    message_number: int
    role: str
    author: str
    kind: str
    tool: str
    text: str

    @classmethod
    def of(cls, part: Part, text: str) -> "SearchablePart":
        said = part.message
        return cls(part.id, said.number, said.role, said.author, part.kind, part.tool, text)


class Screen(Protocol):
    """Keeps what has been purged from a session, or from all of them, out of what is stored."""

    @property
    def bans_strings(self) -> bool: ...
    @property
    def bans_parts(self) -> bool: ...
    def bans_system_text(self, message_id: int, block: int) -> bool: ...
    def holds(self, value: Any) -> bool: ...
    def scrub_texts(self, texts: Sequence[str]) -> list[str]: ...
    def scrub_data(self, value: Any) -> Any: ...
    def scrub_label(self, value: Any) -> Any: ...
    def scrub_key(self, key: str) -> str: ...
    def scrub_messages(
        self,
        messages: Sequence[ReceivedMessage],
        ids: Sequence[int] = ...,
        *,
        parts: bool = ...,
        rebound: bool = ...,
    ) -> Sequence[ReceivedMessage]: ...
    def copy_to(self, child: Session) -> None: ...


class ScreenFor(Protocol):
    def __call__(self, session_id: str | None, project: str | None = ...) -> Screen: ...


class QueueSummary(Protocol):
    def __call__(self, session: Session, trigger: Trigger | None, *, swept: bool = ...) -> None: ...


class Hooks:
    # Purge
    screen: ScreenFor
    check_not_purged: Callable[[Owner, str, Sequence[str], Sequence[ReceivedMessage]], None]
    screen_archive: Callable[[str, str, Json, Iterator[ArchiveRow]], Iterator[ArchiveRow]]
    # Search
    index_parts: Callable[[Session, Iterable[SearchablePart]], None]
    reindex_part: Callable[[Session, Part, str], None]
    # Summaries
    queue_summary: QueueSummary
    queue_compression: Callable[[Session, Trigger, Actor], Job]
    forget_summary_failures: Callable[[Session], None]
    give_summary_to_branch: Callable[[Session, Session, Mapping[int, int], bool], None]
    give_summary_to_child: Callable[[Session, Session, Actor], Session]


hooks = Hooks()
