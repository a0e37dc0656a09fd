"""The next payload of a session."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from django.db.models import QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, QueryArgument
from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.layout.build import build_payload, measure_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.order import order_of
from ctxgc.engine.pressure import Health, health_advice
from ctxgc.engine.rewind import collect_from_scratch, rewind_heap
from ctxgc.engine.triggers import counted_budget
from ctxgc.engine.values import Dialect, Fate, Message, Reason, State
from ctxgc.formats.hash_chain import UNSEEN
from ctxgc.formats.render import render_payload
from ctxgc.formats.values import Json
from ctxgc.models import Part, Session
from ctxgc.sessions.heap import current_messages, load_parts
from ctxgc.sessions.heap_cache import cache_after_read, cached_heap
from ctxgc.sessions.lookups import batches, get_session
from ctxgc.sessions.payload_index import log_lines

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PayloadContext:
    session: Session
    heap: Heap
    payload: Payload

    @property
    def advice(self) -> str:
        return health_advice(self.heap, Health(self.session.health))

    def render(self, dialect: Dialect = Dialect.OPENAI) -> Json:
        return render_payload(self.payload, self.session.tools, dialect)

    def withheld(self, fate: Fate) -> int:
        """The tokens of history that the model does not get, because parts have this fate."""
        present = [part for part in self.heap.parts.values() if part.present]
        if fate is Fate.COLLECTED:
            return self.session.history_tokens - sum(part.tokens for part in present)
        kept = fate is Fate.CLIPPED
        return sum(p.tokens - kept * p.sent_tokens for p in present if p.fate is fate)


def next_payload(session_id: str, *, sending: bool = False) -> PayloadContext:
    def read(session: Session) -> PayloadContext:
        return build_context(session, cached_heap(session), sending=sending)

    context = read_consistently(session_id, read)
    cache_after_read(context.session, context.heap)
    return context


def build_context(session: Session, heap: Heap, *, sending: bool) -> PayloadContext:
    log = log_lines(session) if heap.policy.consolidated_index else []
    return PayloadContext(session, heap, build_payload(heap, sending=sending, log=log))


def read_consistently(session_id: str, read: Callable[[Session], T]) -> T:
    """Call `read` again until no run has happened during it, so that readers need no lock.

    A concurrent append is harmless: its parts lie beyond the cursor, which was read first.
    """
    while True:
        session = get_session(session_id)
        result = read(session)
        if not has_run_since(session):
            return result


def has_run_since(session: Session) -> bool:
    return _run_count(session.id) != [(session.run_count,)]


@PlannedQuery
def _run_count(id: QueryArgument) -> QuerySet[Session, tuple[int]]:
    return Session.objects.filter(id=id).values_list("run_count")


def heap_for_request(
    session: Session,
    ids: Sequence[int],
    texts: Mapping[int, str],
    more: Sequence[Message] = (),
    *,
    afresh: bool = False,
) -> Heap:
    """The heap if the client had only the messages `ids`, and then `more`. It stores nothing.

    `texts` has the parts whose text it has changed. Fates are kept if they can be.
    """
    heap, recalls = cached_heap(session), list[int]()
    if session.recall == Session.Recall.OFFERED:
        unseen = current_messages(session).filter(digest=UNSEEN, number__lt=max(ids))
        recalls += unseen.values_list("number", flat=True)
    order, ids = tuple(order_of(ids, recalls)), [*ids, *recalls]
    if not (texts or afresh) and (rewound := rewind_heap(heap, set(ids))):
        rewound = append_to_heap(replace(rewound, order=order), more)
        if measure_payload(rewound) <= counted_budget(rewound):
            return rewound
    pins = session.parts.filter(state=State.PINNED, message__dropped=Reason.TRIMMED)
    wanted = set(pins.filter(message__number__lt=max(ids)).values_list("number", flat=True))
    for batch in batches(ids):
        parts = Part.objects.filter(message__in=session.messages.filter(number__in=batch))
        wanted.update(parts.values_list("number", flat=True))
    history = load_parts(session, wanted, ())
    return collect_from_scratch(replace(heap, order=order), history, texts, more)
