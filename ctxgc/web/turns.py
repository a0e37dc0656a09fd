"""The turn picker: the turn that `?at=` selects, its payload, and links to other turns."""

from dataclasses import dataclass

from django.http import HttpRequest

from ctxgc.models import Session
from ctxgc.queries.earlier import TooLarge, earlier_payload, turn_before, turn_from
from ctxgc.queries.payload import Context
from ctxgc.queries.timeline import read_timeline
from ctxgc.web import timeline
from ctxgc.web.request import number
from ctxgc.web.wording import sentence


@dataclass(frozen=True, slots=True)
class SelectedTurn:
    at: int | None  # the assistant message; None for the next payload
    earlier: int | None
    later: int | None
    earlier_window: int | None  # the last turn before those in the chart
    context: Context | None  # None if it could not be rebuilt, for the `cause` given
    cause: str
    chart: timeline.Chart


def turn_of(request: HttpRequest, session: Session) -> int | None:
    message = number(request.GET, "at")
    return None if message is None else turn_from(session, message)


def pick(request: HttpRequest, context_now: Context) -> SelectedTurn:
    session, cause = context_now.session, ""
    at = turn_of(request, session)
    try:
        context = earlier_payload(session.id, at) if at else context_now
    except TooLarge as error:
        context, cause = None, sentence(str(error))
    window = read_timeline(session, at)
    return SelectedTurn(
        at=at,
        earlier=turn_before(session, at or session.message_count + 1),
        later=turn_from(session, at + 1) if at else None,
        earlier_window=turn_before(session, window.first),
        context=context,
        cause=cause,
        chart=timeline.draw(window, timeline.WIDE, at),
    )
