"""The proxy's writes: a request's history before it is forwarded, and the reply after."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from django.db import transaction

from ctxgc.engine.values import Kind, Reason
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.titles import title_from
from ctxgc.formats.values import Json, ParsedConversation
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Exchange, Run, Session
from ctxgc.proxy.headers import Options
from ctxgc.proxy.limits import calibrate, keep_limit, trial_payload
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.append import store
from ctxgc.sessions.payload import PayloadContext, build_context, read_consistently
from ctxgc.sessions.resending.changes import Changes, follow_client
from ctxgc.sessions.resending.instructions import changed_system_text
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.resending.resend import catch_up, look_up_side_call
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
    """A request whose session is known, with the payload to send for it."""

    resent: Resent
    messages: ResentMessages
    ids: Sequence[int]  # of those messages
    context: PayloadContext
    observe: bool
    stored: bool  # the session ended with it. An earlier request or a side call leaves it as it is
    sure: bool  # a key or a distinctive reply has shown that the session is its own
    trial: bool = False  # the payload is under a lower limit, which is not stored yet

    def is_newest_in(self, session: Session) -> bool:
        then = self.context.session
        same = (session.message_count, session.chain) == (then.message_count, then.chain)
        return self.stored and same


def begin(
    exchange: Exchange, options: Options, messages: ResentMessages, setup: Setup
) -> ProxyTurn | None:
    """Brings the request's session up to date with it. None if a side call goes on untouched."""
    # Of the request's other fields only these are kept: the rest may hold credentials.
    facts = {k: v for k, v in (("model", setup.model), ("tools", setup.tools)) if v}
    resent = Resent(
        exchange.token,
        options.key,
        ParsedConversation(messages.dialect, messages, facts),
        messages.identities,
        setup,
        Actor.of(exchange.token),
        title_from(received.message for received in messages),
        parent_key=options.parent_key,
        observed=exchange.observed,
        side_call=options.side_call,
    )
    caught = look_up_side_call(resent) if resent.side_call else catch_up(resent)
    if caught is None or caught.heap is None:
        exchange.session = caught.session if caught else None
        return None
    if caught.session.observed and not (resent.observed or resent.side_call):
        _end_observe_mode(caught.session.id, fresh=caught.added == len(messages))
        return begin(exchange, options, messages, setup)
    context = build_context(caught.session, caught.heap, sending=True)
    return ProxyTurn(
        resent, messages, caught.ids, context, resent.observed, caught.stored, caught.sure
    )


def collect_deeper(turn: ProxyTurn, overflow: Overflow) -> ProxyTurn | None:
    """A smaller payload to try after an overflow, if there is one. It stores nothing."""

    def read(session: Session) -> PayloadContext:
        texts = changed_system_text(session, turn.resent, turn.ids)
        as_stored = turn.is_newest_in(session) and not texts
        request = None if as_stored else (turn.ids, texts)
        return trial_payload(session, turn.context, overflow, request)

    if turn.resent.side_call:
        return None
    context = read_consistently(turn.context.session.id, read)
    smaller = context.payload.counted < turn.context.payload.counted
    return replace(turn, context=context, trial=True) if smaller else None


def end(exchange: Exchange, turn: ProxyTurn | None, reply: Reply | None) -> None:
    """Records the exchange and, if it was answered, the reply with its usage."""
    if turn:
        exchange.session = turn.context.session
        exchange.history_tokens = exchange.session.resent_tokens + exchange.session.tool_tokens
        exchange.payload_tokens = turn.context.payload.tokens
    if reply:
        for name, tokens in asdict(reply.usage).items():
            setattr(exchange, name, tokens)
    if turn and turn.resent.side_call:
        turn = None
    with transaction.atomic():
        stored = bool(turn and reply and _record_answer(turn, reply))
        exchange.save()
    if turn and reply and reply.message and not stored:
        # This locks the owner, which no transaction may do while it holds a session's lock.
        exchange.session = catch_up(_with_reply(turn, reply.message)).session
        exchange.save(update_fields=["session"])


def _record_answer(turn: ProxyTurn, reply: Reply) -> bool:
    """Charges for the request, and stores the reply unless the history has to be matched again."""
    if turn.trial and reply.message:
        with writing(turn.context.session.id, touch=False) as session:
            keep_limit(session, turn.context.session)
        session.message_count, session.chain = (
            turn.context.session.message_count,
            turn.context.session.chain,
        )
        turn = replace(turn, context=replace(turn.context, session=session))
    if not (reply.message or reply.usage.input_tokens):
        return False
    sent = turn.context
    with writing(sent.session.id, touch=bool(reply.message) and turn.stored) as session:
        # The session's totals don't give the size of an earlier request, so that claims no saving.
        untouched = turn.observe or not turn.stored
        charge_request(session, sent.session, sent.payload.tokens, reply.usage, untouched=untouched)
        overtaken = turn.sure and session.message_count > sent.session.message_count
        if not (reply.message and (turn.is_newest_in(session) or overtaken)):
            return False
        answered = _with_reply(turn, reply.message)
        received, hashes = answered.messages[-1], [(answered.hashes[-1], answered.identities[-1])]
        if overtaken:
            if not session.messages.filter(chain=answered.hashes[-1]).exists():
                # It is kept as replaced, so that the client may still choose it.
                heap = store(session, [received], hashes=hashes)
                changes = Changes({session.message_count: Reason.REPLACED})
                collect_if_due(session, follow_client(session, heap, changes, answered.actor)[0])
            return True
        # A hosted tool makes the provider read the prompt several times over.
        hosted = any(part.kind is Kind.OPAQUE for part in received.message.parts)
        if not (turn.observe or hosted):
            calibrate(session, sent, reply.usage.input_tokens)
        heap = store(session, [received], hashes=hashes)
        faulted = turn.observe and not session.observed
        if not (faulted and drop_unbound_reasoning(session, heap, session.message_count)):
            collect_if_due(session, heap)
    return True


def _with_reply(turn: ProxyTurn, message: Json) -> Resent:
    messages = turn.messages.with_reply(message)
    conversation = replace(turn.resent.conversation, messages=messages)
    return replace(
        turn.resent, conversation=conversation, identities=messages.identities, answered=True
    )


def _end_observe_mode(session_id: str, *, fresh: bool) -> None:
    with writing(session_id) as session:
        session.observed = False
        if not fresh and payload_differs(session):
            # Signed reasoning was made after the whole history, and is now sent after less.
            run_plan(
                session, Cause(Run.Kind.SETTINGS, COLLECTOR, "Observe mode ended"), changed_from=0
            )
