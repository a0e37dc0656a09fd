"""The proxy's writes: a request's history before it is forwarded, and the reply after."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from ctxgc.engine.values import Kind, Reason
from ctxgc.formats.dialects.replies import Reply, ReplyUsage
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.titles import title_from
from ctxgc.formats.values import Json, ParsedConversation
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Exchange, Run, Session
from ctxgc.proxy.headers import Options
from ctxgc.proxy.limits import calibrate, keep_limit, trial_payload
from ctxgc.proxy.recall import MAX_ROUNDS, Round, answer_calls, describe, heap_after
from ctxgc.proxy.recording import Recording, wait_for_late_replies
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.append import store
from ctxgc.sessions.bulk_sql import save_with_sql
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.payload import PayloadContext, build_context, read_consistently
from ctxgc.sessions.resending.changes import Changes, count_dropped_tokens, follow_client
from ctxgc.sessions.resending.instructions import changed_system_text
from ctxgc.sessions.resending.request import Recalls, Resent
from ctxgc.sessions.resending.resend import catch_up, look_up_side_call
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import Setup
from ctxgc.sessions.spending import charge_recall, charge_request
from ctxgc.sessions.writing import (
    collect_if_due,
    drop_unbound_reasoning,
    log_event,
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
    rounds: tuple[Round, ...] = ()  # in which the model has recalled something so far
    recording: Recording = field(default_factory=Recording)

    def is_newest_in(self, session: Session) -> bool:
        then = self.context.session
        same = (session.message_count, session.chain) == (then.message_count, then.chain)
        return self.stored and same


def begin(
    exchange: Exchange,
    options: Options,
    messages: ResentMessages,
    setup: Setup,
    continued: Session | None = None,
) -> ProxyTurn | None:
    """Brings the request's session up to date with it. None if a side call goes on untouched.

    `continued` is the session of the reply that the request names, if it names one.
    """
    # Of the request's other fields only these are kept: the rest may hold credentials.
    facts = {k: v for k, v in (("model", setup.model), ("tools", setup.tools)) if v}
    resent = Resent(
        exchange.token,
        continued.key if continued else options.key,
        ParsedConversation(messages.dialect, messages, facts),
        messages.identities,
        setup,
        Actor.of(exchange.token),
        title_from(received.message for received in messages),
        parent_key=options.parent_key,
        observed=exchange.observed,
        side_call=options.side_call,
        continues=continued.id if continued else None,
    )
    if options.turns_have_tools and not (setup.tools or resent.replies):
        resent = replace(resent, side_call=True)
    wait_for_late_replies(resent.hashes)
    caught = look_up_side_call(resent) if resent.side_call else catch_up(resent)
    if caught is None or caught.heap is None:
        exchange.session = caught.session if caught else None
        return None
    if caught.session.observed and not (resent.observed or resent.side_call):
        _end_observe_mode(caught.session.id, fresh=caught.added == len(messages))
        return begin(exchange, options, messages, setup, continued and caught.session)
    if continued:  # it may have become a branch
        resent = replace(resent, continues=caught.session.id)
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

    if turn.resent.side_call or turn.rounds:
        return None
    context = read_consistently(turn.context.session.id, read)
    smaller = context.payload.counted < turn.context.payload.counted
    return replace(turn, context=context, trial=True) if smaller else None


def after_round(turn: ProxyTurn, reply: Reply) -> ProxyTurn:
    """With the model's calls to the proxy's tools answered. Only the last round stores anything."""
    context, received = turn.context, turn.messages.with_reply(reply.message or {})[-1]
    answers = answer_calls(context, received, exhausted=len(turn.rounds) + 1 >= MAX_ROUNDS)
    done = Round([replace(received, reply=False), *answers], context.payload.tokens, reply.usage)
    heap = heap_after(context.heap, done.messages)
    context = build_context(context.session, heap, sending=True)
    return replace(turn, context=context, rounds=(*turn.rounds, done))


def end(
    exchange: Exchange, turn: ProxyTurn | None, reply: Reply | None, shown: Json | None = None
) -> Sequence[int]:
    """Records the exchange and, if it was answered, the reply with its usage.

    `shown` is the reply as the client got it, if the proxy's tools were on offer.
    Returns the ids of the request's messages and the reply, if that was stored.
    """
    if turn:
        exchange.session = turn.context.session
        exchange.history_tokens = exchange.session.resent_tokens + exchange.session.tool_tokens
        exchange.payload_tokens = turn.context.payload.tokens
    reply = reply or Reply()
    usages = [reply.usage, *(each.usage for each in (turn.rounds if turn else ()))]
    for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"):
        setattr(exchange, name, sum(getattr(usage, name) for usage in usages))
    if turn and turn.resent.side_call:
        turn = None
    answered = _with_reply(turn, reply.message, shown) if turn and reply.message else None
    reply_id = 0
    if turn and (answered or reply.usage.input_tokens or turn.rounds):
        reply_id = _record_answer(exchange, turn, reply.usage, answered)
    else:
        exchange.save()
    if answered and not reply_id:
        # This locks the owner, which no transaction may do while it holds a session's lock.
        caught = catch_up(answered)
        exchange.session = caught.session
        exchange.save(update_fields=["session"])
        return caught.ids
    return [*turn.ids, reply_id] if turn and reply_id else ()


def _record_answer(
    exchange: Exchange, turn: ProxyTurn, usage: ReplyUsage, answered: Resent | None
) -> int:
    """Charges for the request, and stores the reply unless the history has to be matched again.

    Returns the reply's id, or 0.
    """
    sent, reply_id = turn.context, 0
    if turn.trial and (answered or turn.rounds):
        with writing(sent.session.id, touch=False) as session:
            keep_limit(session, sent.session)
        sent = replace(sent, session=session)
    with writing(sent.session.id, touch=bool(answered) and turn.stored) as session:
        turn.recording.has_lock = True
        for each in turn.rounds:
            charge_recall(session, each.payload_tokens, each.usage)
        if answered or usage.input_tokens:
            then = copy(sent.session)
            then.cached_tokens = (
                turn.rounds[-1].payload_tokens if turn.rounds else then.cached_tokens
            )
            # The totals don't give the size of an earlier request, so that claims no saving.
            untouched = turn.observe or not turn.stored
            charge_request(session, then, sent.payload.tokens, usage, untouched=untouched)
        overtaken = turn.sure and session.message_count > turn.context.session.message_count
        if answered and turn.recording.late:  # the next request may have brought the reply
            overtaken = overtaken or session.messages.filter(chain=answered.hashes[-1]).exists()
        if answered and (overtaken or turn.is_newest_in(session)):
            reply_id = _store_reply(session, turn, answered, None if overtaken else (sent, usage))
        last = [answered.recalls.reply] if answered and answered.recalls else []
        for line in describe([*(m for each in turn.rounds for m in each.messages), *last]):
            note = hooks.screen(session.id).scrub_label(line)
            log_event(session, Cause(Run.Kind.RECALL, turn.resent.actor, note))
        save_with_sql(exchange)
    return reply_id


def _store_reply(
    session: Session,
    turn: ProxyTurn,
    answered: Resent,
    request: tuple[PayloadContext, ReplyUsage] | None,
) -> int:
    """Returns its id. `request` is None if a later one has overtaken it."""
    first = session.message_count + 1
    reply_id = first + (len(answered.recalls.before) if answered.recalls else 0)
    messages, hashes = zip(*answered.to_store(len(answered.hashes) - 1), strict=True)
    if request is None:
        same = session.messages.filter(chain=answered.hashes[-1]).values_list("number", flat=True)
        if not (known := min(same, default=0)):
            # It is kept as replaced, so that the client may still choose it.
            heap = store(session, messages, hashes=hashes)
            dropped = dict.fromkeys(range(first, session.message_count + 1), Reason.REPLACED)
            collect_if_due(
                session, follow_client(session, heap, Changes(dropped), answered.actor)[0]
            )
        return known or reply_id
    # A hosted tool makes the provider read the prompt several times over.
    hosted = any(part.kind is Kind.OPAQUE for each in messages for part in each.message.parts)
    if not (turn.observe or hosted):
        calibrate(session, request[0], request[1].input_tokens)
    heap = store(session, messages, hashes=hashes)
    if answered.recalls:
        count_dropped_tokens(session)
    run = None
    if turn.observe and not session.observed:
        run = drop_unbound_reasoning(session, heap, first)
    elif len(turn.rounds) >= MAX_ROUNDS:
        run = drop_unbound_reasoning(session, heap, first, "without the tools for recall")
    if not run:
        collect_if_due(session, heap)
    return reply_id


def _with_reply(turn: ProxyTurn, message: Json, shown: Json | None) -> Resent:
    messages, recalls = turn.messages.with_reply(message), None
    if shown is not None:
        exhausted = len(turn.rounds) >= MAX_ROUNDS
        after = answer_calls(turn.context, messages[-1], exhausted=exhausted)
        if after or turn.rounds:
            before = [each for done in turn.rounds for each in done.messages]
            recalls, messages = (
                Recalls(before, messages[-1], after),
                turn.messages.with_reply(shown),
            )
    conversation = replace(turn.resent.conversation, messages=messages)
    run = None if turn.stored else turn.context.session.last_run
    same_fates = turn.stored or turn.context.heap.notes.horizon == (run.horizon if run else 0)
    return replace(
        turn.resent,
        conversation=conversation,
        identities=messages.identities,
        answered=True,
        from_payload=same_fates and not (turn.observe or turn.trial),
        recalls=recalls,
        known_hashes=turn.resent.hashes,
    )


def _end_observe_mode(session_id: str, *, fresh: bool) -> None:
    with writing(session_id) as session:
        session.observed = False
        if not fresh and payload_differs(session):
            # Signed reasoning was made after the whole history, and is now sent after less.
            run_plan(
                session, Cause(Run.Kind.SETTINGS, COLLECTOR, "Observe mode ended"), changed_from=0
            )
