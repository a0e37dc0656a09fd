"""From a client's request to the one that is forwarded. These functions block."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote_plus

from django.db import DatabaseError
from starlette.datastructures import Headers

from ctxgc.accounts.access import check_may_write
from ctxgc.accounts.tokens import note_use
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, HistoryNeeded, NotFound, Refused, TooBig
from ctxgc.formats import cache_markers
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.jsontext import from_json_bytes, sanitize_json, to_json_bytes
from ctxgc.formats.limits import MAX_RESENT_MESSAGES, check_messages, check_nesting
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.values import Json
from ctxgc.launch.tickets import find_proxy_token
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Exchange, Token
from ctxgc.models.traffic import RESEND_ASKED, UNCOLLECTED
from ctxgc.proxy import exchanges
from ctxgc.proxy import headers as header_rules
from ctxgc.proxy.client_format import payload_for_client
from ctxgc.proxy.exchanges import ProxyTurn
from ctxgc.proxy.recall import MAX_ROUNDS, offers_recall, with_recall_tools
from ctxgc.proxy.references import find_exchange, remember_reply, whole_request
from ctxgc.purge.screen import BanScreen
from ctxgc.sessions.lookups import get_policy
from ctxgc.sessions.resending.identity import newest_with_key
from ctxgc.sessions.setup import Setup
from ctxgc.threads import long_work

HISTORY_FIELDS = ("messages", "input")
# Of small messages that are all new, this much takes a second to read.
LONG_REQUEST_BYTES = 1_000_000

logger = logging.getLogger(__name__)

HELD_THREAD = "in observe mode, only the provider has the history of a thread"


@dataclass(frozen=True, slots=True)
class Forward:
    """What to send upstream, and what is needed to record how that went."""

    content: bytes
    headers: HeaderPairs
    exchange: Exchange
    body: Json
    turn: ProxyTurn | None = None
    recalls: bool = False  # the proxy's tools are on offer
    keeps_reply: bool = False  # a later request may refer to the reply


def admit(headers: Headers) -> Token:
    token = find_proxy_token(header_rules.token_in(headers))
    check_may_write(token)
    return token


def prepare(
    token: Token, dialect: Dialect, headers: Headers, content: bytes, *, side_call: bool = False
) -> Forward:
    """If collecting goes wrong in any way, the request goes on as it came, less purged strings.

    One that is over a limit is refused.
    """
    screen = BanScreen.for_token(token)
    with long_work(len(content) > LONG_REQUEST_BYTES):
        forward = _prepare(token, dialect, headers, content, screen, side_call)
    if screen.bans_strings and forward.turn:
        screen = BanScreen(forward.turn.context.session.id)
    return _screened(forward, dialect, screen)


def passed_on(
    token: Token, dialect: Dialect, headers: Headers, content: bytes
) -> tuple[bytes, HeaderPairs]:
    """The body and headers for a request that is never collected."""
    pairs = header_rules.for_upstream(headers, dialect, token.project)
    return BanScreen.for_token(note_use(token)).scrub_request(content, pairs, dialect)


def check_query(token: Token, query: str) -> None:
    if BanScreen.for_token(token).holds(unquote_plus(query)):
        raise BadInput("it holds a string that was purged", "query")


def counted(
    token: Token, dialect: Dialect, headers: Headers, content: bytes
) -> tuple[bytes, HeaderPairs]:
    """The body and headers for a count of tokens: the payload's, as a side call. Stores nothing.

    A count of the whole history would have the client compact what is no longer sent.
    """
    forward = prepare(note_use(token), dialect, headers, content, side_call=True)
    return forward.content, forward.headers


def _screened(forward: Forward, dialect: Dialect, screen: BanScreen) -> Forward:
    content, pairs = screen.scrub_request(forward.content, forward.headers, dialect)
    return replace(forward, content=content, headers=pairs)


def _prepare(
    token: Token,
    dialect: Dialect,
    headers: Headers,
    content: bytes,
    screen: BanScreen,
    side_call: bool,
) -> Forward:
    options = header_rules.read_options(headers)
    options = replace(options, side_call=side_call or options.side_call)
    if options.policy:
        try:
            get_policy(options.policy)
        except NotFound as error:
            raise BadInput(str(error), "X-Ctxgc-Policy") from None
    observe = token.observes if options.observe is None else options.observe
    exchange = Exchange(token=token, dialect=dialect, observed=observe, status=0)
    forward = Forward(
        content, header_rules.for_upstream(headers, dialect, token.project), exchange, {}
    )
    earlier = None
    try:
        module, body = DIALECTS[dialect], _object(content)
        # Scanning a long history for depth is slow, and a new message is checked as it is read.
        check_nesting(to_json_bytes({k: v for k, v in body.items() if k not in HISTORY_FIELDS}))
        exchange.model = screen.scrub_name(str(body.get("model", "")))[:200]
        references = module.references(body)
        forward = replace(forward, keeps_reply=references.keeps_reply)
        earlier = find_exchange(token, references)
        if references.resends:
            raise BadInput(HELD_THREAD) if observe else HistoryNeeded(RESEND_ASKED)
        if earlier and earlier.history:
            body = whole_request(body, module, earlier)
        messages = ResentMessages(module.request_messages(body), dialect)
        check_messages(messages.raws, MAX_RESENT_MESSAGES, len(content))
        exchange.messages = len(messages)
        setup = Setup(
            policy=options.policy,
            budget=options.budget,
            model=sanitize_json(exchange.model),
            tools=[cache_markers.without_markers(tool) for tool in module.declared_tools(body)],
            reply_tokens=module.reply_tokens_of(body),
        )
        continued = earlier.session if earlier and (references.reply or not options.key) else None
        turn = exchanges.begin(exchange, options, messages, setup, continued)
        forward = replace(forward, body=body, turn=turn)
        return _collected(forward, turn) if turn and not observe else forward
    except TooBig:
        raise
    except Exception as error:
        check_nesting(content)
        exchange.fault = f"{UNCOLLECTED}: {_cause(error)}"
        with suppress(DatabaseError):
            known = earlier.session_id if earlier else None
            exchange.session_id = known or newest_with_key(options.key, token)
        if isinstance(error, HistoryNeeded):
            exchange.fault, exchange.status = RESEND_ASKED, 404
            exchange.save()
            raise
        return replace(forward, turn=forward.turn and replace(forward.turn, observe=True))


def retry(forward: Forward, overflow: Overflow) -> Forward | None:
    if forward.turn is None or forward.turn.observe:
        return None
    try:
        turn = exchanges.collect_deeper(forward.turn, overflow)
        forward.exchange.retried = turn is not None
        if turn is None:
            return None
        screen = BanScreen(turn.context.session.id)
        return _screened(_collected(forward, turn), turn.messages.dialect, screen)
    except Exception as error:
        forward.exchange.fault = f"Not collected after an overflow: {_cause(error)}"
        return None


def next_round(forward: Forward, reply: Reply) -> Forward:
    """The request that gives the model what it has asked the proxy's tools for."""
    assert forward.turn
    turn = exchanges.after_round(forward.turn, reply)
    screen = BanScreen(turn.context.session.id)
    return _screened(_collected(forward, turn), turn.messages.dialect, screen)


def record(forward: Forward, reply: Reply | None, shown: Json | None = None) -> None:
    """A reply that can't be recorded now is recorded when the client sends it back."""
    try:
        _end(forward, reply, shown)
    except Exception as error:
        forward.exchange.fault = f"The reply was not recorded: {_cause(error)}"
        try:
            _end(forward, None)
        except Exception:
            logger.exception("An exchange could not be recorded")


def _end(forward: Forward, reply: Reply | None, shown: Json | None = None) -> None:
    exchange = forward.exchange
    if exchange.fault:  # it may quote the request or the reply
        exchange.fault = BanScreen.for_token(exchange.token).scrub_label(exchange.fault)
    ids = exchanges.end(exchange, forward.turn, reply, shown)
    if forward.keeps_reply and reply and reply.id:
        remember_reply(exchange, reply, ids)
    # Only now, or the Connect page would call an agent connected while its request may yet fail.
    note_use(exchange.token, exchange.time)


def _collected(forward: Forward, turn: ProxyTurn) -> Forward:
    module = DIALECTS[turn.messages.dialect]
    payload = payload_for_client(turn.context, turn.messages, turn.ids, forward.body)
    body, pairs = module.with_payload(forward.body, payload), forward.headers
    recalls, exhausted = offers_recall(turn.context, body), len(turn.rounds) >= MAX_ROUNDS
    if recalls and not exhausted:
        body = with_recall_tools(body, turn.messages.dialect)
    if payload.unbound or exhausted:
        pairs = module.unbind_reasoning(body, pairs)
    return replace(forward, content=to_json_bytes(body), headers=pairs, turn=turn, recalls=recalls)


def _object(content: bytes) -> Json:
    try:
        body = from_json_bytes(content)
    except (ValueError, RecursionError):
        raise BadInput("the request is not valid JSON") from None
    if not isinstance(body, dict):
        raise BadInput("the request is not a JSON object")
    return body


def _cause(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    logger.error("The proxy could not collect or record", exc_info=error)
    return f"an internal error ({type(error).__name__}); see the server's log"
