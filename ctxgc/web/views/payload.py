"""What the model gets next."""

from dataclasses import dataclass

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from ctxgc.engine.heap import Notes
from ctxgc.engine.payload import Entry, Piece, Share
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import dumps
from ctxgc.queries.payload import next_payload
from ctxgc.queries.transcript import Excerpt
from ctxgc.web.content import Fold
from ctxgc.web.frame import render_framed
from ctxgc.web.request import number

PAGE_ENTRIES = 100
# The page holds this much of a piece, and the JSON has the rest.
MOST_CHARS = 20_000
FOLD = Fold(lines=8, chars=900)


@dataclass(frozen=True, slots=True)
class Block:
    """Text exactly as it is sent: its head, and the rest behind a fold."""

    head: str
    rest: Excerpt
    piece: Piece | None = None
    share: Share = Share.METADATA  # what it is, if it is not a part


@require_safe
def payload(request: HttpRequest, id: str) -> HttpResponse:
    """A `?page=` of the payload's messages, or the page that has a `?part=`."""
    context = next_payload(id)
    entries, notes = context.payload.entries, context.heap.notes
    wanted = request.GET.get("page") or _page_with(entries, number(request.GET, "part"))
    page = Paginator(entries, PAGE_ENTRIES).get_page(wanted)
    tools = context.session.tools
    values = {
        "tab": "payload",
        "page": page,
        "entries": [
            (entry, [_block(piece.text, piece, _share(piece, notes)) for piece in entry.pieces])
            for entry in page
        ],
        "tools": _block("\n".join(map(dumps, tools)), None, Share.TOOLS) if tools else None,
    }
    return render_framed(request, "session/payload.html", context, values)


@require_safe
def payload_json(request: HttpRequest, id: str) -> HttpResponse:
    format = request.GET.get("format", Dialect.OPENAI)
    if format not in tuple(Dialect):
        raise BadInput(f"the format must be {' or '.join(Dialect)}")
    body = next_payload(id).render(Dialect(format))
    return HttpResponse(dumps(body, indent=2), content_type="application/json")


def _page_with(entries: tuple[Entry, ...], part: int | None) -> int:
    for index, entry in enumerate(entries):
        if any(piece.part and piece.part.id == part for piece in entry.pieces):
            return index // PAGE_ENTRIES + 1
    return 1


def _share(piece: Piece, notes: Notes) -> Share:
    known = {notes.ledger.text: Share.LEDGER, notes.summary.text: Share.SUMMARY}
    return Share.METADATA if piece.part else known.get(piece.text, Share.METADATA)


def _block(text: str, piece: Piece | None, share: Share) -> Block:
    head = FOLD.apply(text)
    rest = text[len(head) : len(head) + MOST_CHARS + 2].removeprefix("\n")
    return Block(head, Excerpt.of(rest, MOST_CHARS), piece, share)
