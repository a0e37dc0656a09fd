"""The proxy's writes: a request's history before it is forwarded, and the reply after."""

from dataclasses import asdict, dataclass, replace

from django.db import transaction

from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.values import Kind
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.hash_chain import chain_hashes
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.titles import title_from
from ctxgc.formats.values import Json, ParsedConversation
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Exchange, Run, Session, Token
from ctxgc.proxy.limits import calibrate, keep_limit, trial_payload
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.append import store
from ctxgc.sessions.heap_cache import cached_heap
from ctxgc.sessions.payload import PayloadContext, build_context, payload_after, read_consistently
from ctxgc.sessions.resending.instructions import changed_system_text
from ctxgc.sessions.resending.resend import Resent, catch_up
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import Setup
from ctxgc.sessions.spending import charge_request
from ctxgc.sessions.writing import (
    collect_if_due,
    drop_unbound_reasoning,
    payload_differs,
    run_plan,
    writing,
)


@dataclass(frozen=True, slots=True)
class ProxyTurn:
    """A request that has been recorded, with the payload to send for it."""

    resent: Resent
    messages: ResentMessages  # in the session's order
    context: PayloadContext
    observe: bool
    chain: str  # the session's, once it had the request
    trial: bool = False  # the payload is under a lower limit, which is not stored yet

    @property
    def rewound(self) -> bool:
        return len(self.messages) < self.context.session.message_count


def begin(
    token: Token, key: str, messages: ResentMessages, setup: Setup, *, observe: bool
) -> ProxyTurn:
    """Adds what is new in the request to its session, which it creates or branches if it must."""
    # Of the request's other fields only these are kept: the rest may hold credentials.
    facts = {k: v for k, v in (("model", setup.model), ("tools", setup.tools)) if v}
    conversation = ParsedConversation(messages.dialect, messages, facts)
    title = key or title_from(received.message for received in messages)
    hashes, actor = messages.hashes(), Actor.of(token)
    resent = Resent(token, key, conversation, hashes, setup, actor, title, observed=observe)
    caught = catch_up(resent)
    assert isinstance(caught.messages, ResentMessages)
    session, heap, messages = caught.session, caught.heap, caught.messages
    if session.observed and not observe:
        _end_observe_mode(session.id, fresh=caught.added == len(messages))
        heap = None
    if heap and session.message_count == len(messages) and not heap.policy.consolidated_index:
        context = PayloadContext(session, heap, build_payload(heap, sending=True))
    else:
        context = _payload_for(session.id, messages)
    return ProxyTurn(resent, messages, context, observe, session.chain)


def collect_deeper(turn: ProxyTurn, overflow: Overflow) -> ProxyTurn | None:
    """A smaller payload to try after an overflow, if there is one. It stores nothing."""

    def read(session: Session) -> PayloadContext:
        texts = changed_system_text(session, turn.messages)
        return trial_payload(session, turn.context, overflow, len(turn.messages), texts)

    context = read_consistently(turn.context.session.id, read)
    smaller = context.payload.counted < turn.context.payload.counted
    return replace(turn, context=context, trial=True) if smaller else None


def _payload_for(session_id: str, messages: ResentMessages) -> PayloadContext:
    """A request goes out with its own messages and system text, whatever others have sent since."""

    def read(session: Session) -> PayloadContext:
        length, texts = len(messages), changed_system_text(session, messages)
        if session.message_count == length:
            heap = cached_heap(session)
            if all(heap.parts[id].text == text for id, text in texts.items() if id in heap.parts):
                return build_context(session, heap, sending=True)
        return payload_after(session_id, length, texts)

    return read_consistently(session_id, read)


def end(exchange: Exchange, turn: ProxyTurn | None, reply: Reply | None) -> None:
    """Records the exchange and, if it was answered, the reply with its usage."""
    if turn:
        exchange.session = turn.context.session
        exchange.history_tokens = exchange.session.history_tokens + exchange.session.tool_tokens
        exchange.payload_tokens = turn.context.payload.tokens
    if reply:
        for name, tokens in asdict(reply.usage).items():
            setattr(exchange, name, tokens)
    with transaction.atomic():
        stored = bool(turn and reply and _record_answer(turn, reply))
        exchange.save()
    if turn and reply and reply.message and not stored:
        # This locks the owner, which no transaction may do while it holds a session's lock.
        exchange.session = _catch_up_with_reply(turn, reply.message)
        exchange.save(update_fields=["session"])


def _record_answer(turn: ProxyTurn, reply: Reply) -> bool:
    """Charges for the request, and appends the reply if the history still ends where it did."""
    if turn.trial and reply.message:
        with writing(turn.context.session.id, touch=False) as session:
            keep_limit(session, turn.context.session)
        turn = replace(turn, context=replace(turn.context, session=session))
    if not (reply.message or reply.usage.input_tokens):
        return False
    sent = turn.context
    with writing(sent.session.id, touch=bool(reply.message) and not turn.rewound) as session:
        _charge(session, turn, reply)
        if not reply.message or turn.rewound or session.chain != turn.chain:
            return False
        received = turn.messages.with_reply(reply.message)[-1]
        # A hosted tool makes the provider read the prompt several times over.
        hosted = any(part.kind is Kind.OPAQUE for part in received.message.parts)
        if not (turn.observe or hosted):
            calibrate(session, sent, reply.usage.input_tokens)
        hashes = list(chain_hashes([received.message], turn.resent.hashes[-1]))
        heap = store(session, [received], hashes=hashes)
        faulted = turn.observe and not session.observed
        if not (faulted and drop_unbound_reasoning(session, heap, session.message_count)):
            collect_if_due(session, heap)
    return True


def _catch_up_with_reply(turn: ProxyTurn, message: Json) -> Session:
    """The same reply as before adds nothing, and another makes a branch."""
    messages = turn.messages.with_reply(message)
    hashes = [*turn.resent.hashes, *chain_hashes([messages[-1].message], turn.resent.hashes[-1])]
    conversation = replace(turn.resent.conversation, messages=messages)
    return catch_up(replace(turn.resent, conversation=conversation, hashes=hashes)).session


def _charge(session: Session, turn: ProxyTurn, reply: Reply) -> None:
    """The session's totals don't give the size of a rewound history, so that claims no saving."""
    sent, untouched = turn.context, turn.observe or turn.rewound
    charge_request(session, sent.session, sent.payload.tokens, reply.usage, untouched=untouched)


def _end_observe_mode(session_id: str, *, fresh: bool) -> None:
    with writing(session_id) as session:
        session.observed = False
        if not fresh and payload_differs(session):
            # Signed reasoning was made after the whole history, and is now sent after less.
            run_plan(
                session, Cause(Run.Kind.SETTINGS, COLLECTOR, "Observe mode ended"), changed_from=0
            )
