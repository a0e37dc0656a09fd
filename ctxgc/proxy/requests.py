"""From a client's request to the one that is forwarded. These functions block."""

import json
import logging
import operator
from contextlib import suppress
from dataclasses import dataclass, replace

from django.db import DatabaseError
from starlette.datastructures import Headers

from ctxgc.actions.access.tokens import authenticate
from ctxgc.actions.resending import exchanges
from ctxgc.actions.resending.exchanges import ProxyTurn
from ctxgc.actions.sessions import Setup
from ctxgc.engine.layout import build_payload
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, NotFound, Refused, TooBig
from ctxgc.formats import markers
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.jsontext import dumps, sanitize_json
from ctxgc.formats.limits import MAX_RESENT_MESSAGES, check_messages, check_nesting
from ctxgc.formats.purge.finder import StringFinder
from ctxgc.formats.purge.scrubbing import scrub_name, scrub_values
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.spelling import match_client_format, match_client_order
from ctxgc.formats.values import Json
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Exchange, Token
from ctxgc.models.traffic import UNCOLLECTED
from ctxgc.proxy import headers as header_rules
from ctxgc.proxy.screening import screen_body
from ctxgc.queries.access import check_may_write
from ctxgc.queries.identity import newest_with_key, stored_key
from ctxgc.queries.lookups import get_policy
from ctxgc.queries.purge.screen import banned_strings, strings_banned_for

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Forward:
    """What to send upstream, and what is needed to record how that went."""

    content: bytes
    headers: HeaderPairs
    exchange: Exchange
    body: Json
    turn: ProxyTurn | None = None


def admit(headers: Headers) -> Token:
    token = authenticate(header_rules.token_in(headers))
    check_may_write(token)
    return token


def prepare(token: Token, dialect: Dialect, headers: Headers, content: bytes) -> Forward:
    """If collecting goes wrong in any way, the request goes on as it came, less purged strings.

    One that is over a limit is refused.
    """
    strings = strings_banned_for(token)
    forward = _prepare(token, dialect, headers, content, strings)
    return _screened(forward, dialect, strings) if strings.traces else forward


def passed_on(
    token: Token, dialect: Dialect, headers: Headers, content: bytes
) -> tuple[bytes, HeaderPairs]:
    """The body and headers for a request that is never collected."""
    pairs = header_rules.for_upstream(headers, dialect)
    return screen_body(content, pairs, dialect, strings_banned_for(token))


def _screened(forward: Forward, dialect: Dialect, token_wide: StringFinder) -> Forward:
    strings = banned_strings(forward.turn.context.session.id) if forward.turn else token_wide
    content, pairs = screen_body(forward.content, forward.headers, dialect, strings)
    return replace(forward, content=content, headers=pairs)


def _prepare(
    token: Token, dialect: Dialect, headers: Headers, content: bytes, strings: StringFinder
) -> Forward:
    check_nesting(content)
    options = header_rules.read_options(headers)
    if options.policy:
        try:
            get_policy(options.policy)
        except NotFound as error:
            raise BadInput(str(error), "X-Ctxgc-Policy") from None
    observe = token.observe if options.observe is None else options.observe
    exchange = Exchange(token=token, dialect=dialect, observed=observe, status=0)
    forward = Forward(content, header_rules.for_upstream(headers, dialect), exchange, {})
    try:
        module, body = DIALECTS[dialect], _object(content)
        messages = ResentMessages(module.request_messages(body), dialect)
        check_messages(messages.raws, MAX_RESENT_MESSAGES, len(content))
        exchange.model = scrub_name(str(body.get("model", "")), strings)[:200]
        exchange.messages = len(messages)
        setup = Setup(
            policy=options.policy,
            budget=options.budget,
            model=sanitize_json(exchange.model),
            tools=[markers.without_markers(tool) for tool in module.declared_tools(body)],
            reply_tokens=module.reply_tokens_of(body),
        )
        turn = exchanges.begin(token, stored_key(options.key), messages, setup, observe=observe)
        forward = replace(forward, body=body, turn=turn)
        return forward if observe else _collected(forward, turn)
    except TooBig:
        raise
    except Exception as error:
        exchange.fault = f"{UNCOLLECTED}: {_cause(error)}"
        with suppress(DatabaseError):
            exchange.session_id = newest_with_key(options.key, token)
        return replace(forward, turn=forward.turn and replace(forward.turn, observe=True))


def retry(forward: Forward, overflow: Overflow) -> Forward | None:
    if forward.turn is None or forward.turn.observe:
        return None
    try:
        turn = exchanges.collect_deeper(forward.turn, overflow)
        forward.exchange.retried = turn is not None
        if turn is None:
            return None
        strings = banned_strings(turn.context.session.id)
        return _screened(_collected(forward, turn), turn.messages.dialect, strings)
    except Exception as error:
        forward.exchange.fault = f"Not collected after an overflow: {_cause(error)}"
        return None


def record(forward: Forward, reply: Reply | None) -> None:
    """A reply that can't be recorded now is recorded when the client sends it back."""
    try:
        _end(forward, reply)
    except Exception as error:
        forward.exchange.fault = f"The reply was not recorded: {_cause(error)}"
        try:
            _end(forward, None)
        except Exception:
            logger.exception("An exchange could not be recorded")


def _end(forward: Forward, reply: Reply | None) -> None:
    exchange = forward.exchange
    if exchange.fault:  # it may quote the request or the reply
        exchange.fault = scrub_values(exchange.fault, strings_banned_for(exchange.token))
    exchanges.end(exchange, forward.turn, reply)


def _collected(forward: Forward, turn: ProxyTurn) -> Forward:
    module, heap, payload = DIALECTS[turn.messages.dialect], turn.context.heap, turn.context.payload
    messages = match_client_format(heap.messages, turn.messages)
    if any(markers.find_markers(turn.messages.raws)):
        collected = bool(heap.notes.horizon)
        messages = tuple(markers.with_markers(messages, turn.messages.raws, collected=collected))
    messages = match_client_order(messages, turn.messages)
    if turn.messages.order or any(map(operator.is_not, messages, heap.messages)):
        payload = build_payload(replace(heap, messages=messages, layout_cache=[None]), sending=True)
    body, pairs = module.with_payload(forward.body, payload), forward.headers
    if payload.unbound:
        pairs = module.unbind_reasoning(body, pairs)
    return replace(forward, content=dumps(body).encode(), headers=pairs, turn=turn)


def _object(content: bytes) -> Json:
    try:
        body = json.loads(content)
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
