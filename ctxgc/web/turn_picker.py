"""The turn picker: the turn that `?at=` selects, its payload, and links to other turns."""

from dataclasses import dataclass

from django.http import HttpRequest

from ctxgc.models import Session
from ctxgc.sessions.earlier_payloads import (
    TooLargeToRebuild,
    earlier_payload,
    turn_at_or_after,
    turn_before,
)
from ctxgc.sessions.payload import PayloadContext
from ctxgc.web import timeline
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import int_param
from ctxgc.web.timeline import read_timeline


@dataclass(frozen=True, slots=True)
class SelectedTurn:
    at: int | None  # the assistant message; None for the next payload
    earlier: int | None
    later: int | None
    turn_before_chart: int | None  # the last turn before those in the chart
    context: PayloadContext | None  # None if it could not be rebuilt, for the `cause` given
    cause: str
    chart: timeline.Chart


def requested_turn(request: HttpRequest, session: Session) -> int | None:
    message = int_param(request.GET, "at")
    return None if message is None else turn_at_or_after(session, message)


def select_turn(request: HttpRequest, context_now: PayloadContext) -> SelectedTurn:
    session, cause = context_now.session, ""
    at = requested_turn(request, session)
    try:
        context = earlier_payload(session.id, at) if at else context_now
    except TooLargeToRebuild as error:
        context, cause = None, as_sentence(str(error))
    window = read_timeline(session, at)
    return SelectedTurn(
        at=at,
        earlier=turn_before(session, at or session.message_count + 1),
        later=turn_at_or_after(session, at + 1) if at else None,
        turn_before_chart=turn_before(session, window.first),
        context=context,
        cause=cause,
        chart=timeline.draw(window, timeline.WIDE, at),
    )
