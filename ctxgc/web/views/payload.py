"""The payload that the model gets next, or got at an earlier turn (`?at=`)."""

from itertools import groupby
from operator import itemgetter

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from ctxgc.engine.layout.payload import Piece, TokenCategory
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import PayloadContext, next_payload
from ctxgc.web.params import enum_param, int_param
from ctxgc.web.payload_blocks import block, piece_block
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.turn_picker import requested_turn, select_turn

PIECES_PER_PAGE = 75
FORMATS = [(dialect, module.LABEL) for dialect, module in DIALECTS.items()]


@require_safe
def payload(request: HttpRequest, id: str) -> HttpResponse:
    """A `?page=` of the payload, or the page that has a `?part=`."""
    context_now = next_payload(id)
    picked = select_turn(request, context_now)
    values = {"tab": "payload", "picked": picked, "formats": FORMATS}
    shown = _page_values(request, picked.context) if picked.context else {}
    return render_session_page(request, "session/payload.html", context_now, values | shown)


@require_safe
def payload_json(request: HttpRequest, id: str) -> HttpResponse:
    format = enum_param(request.GET, "format", Dialect) or Dialect.OPENAI
    at = requested_turn(request, get_session(id))
    body = (earlier_payload(id, at) if at else next_payload(id)).render(format)
    return HttpResponse(dumps(body, indent=2), content_type="application/json")


def _page_values(request: HttpRequest, context: PayloadContext) -> dict[str, object]:
    entries = context.payload.entries
    # Paginate by piece, because one message may have hundreds.
    pieces = [(index, piece) for index, entry in enumerate(entries) for piece in entry.pieces]
    page_number = request.GET.get("page") or _page_number_of(pieces, int_param(request.GET, "part"))
    page = Paginator(pieces, PIECES_PER_PAGE).get_page(page_number)
    tools = context.session.tools
    return {
        "page": page,
        "entries": [
            (entries[index], [piece_block(piece) for _, piece in group])
            for index, group in groupby(page, itemgetter(0))
        ],
        "tools": block("\n".join(map(dumps, tools)), None, TokenCategory.TOOLS) if tools else None,
    }


def _page_number_of(pieces: list[tuple[int, Piece]], part: int | None) -> int:
    for index, (_, piece) in enumerate(pieces):
        if piece.part and piece.part.id == part:
            return index // PIECES_PER_PAGE + 1
    return 1
