"""Asks before a pin takes a payload over its budget. The middleware puts the question."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxgc.errors import Refused
from ctxgc.sessions.state import PinOverBudget, pin_over_budget

CONFIRMED = "pin_anyway"
MAX_SESSIONS_SHOWN = 10


class PinNeedsConfirmation(Exception):
    def __init__(self, sizes: list[PinOverBudget]) -> None:
        self.sizes = sizes


def check_pins_fit(
    request: HttpRequest, selections: Mapping[str, Mapping[str, Collection[int]]]
) -> None:
    """`selections` has each session's `message_ids` or `part_ids`, as `set_state` takes them."""
    if CONFIRMED in request.POST:
        return
    sizes = []
    for session, selection in selections.items():
        with suppress(Refused):  # the pin itself will be refused, with the same cause
            if size := pin_over_budget(session, **selection):
                sizes.append(size)
    if sizes:
        raise PinNeedsConfirmation(sizes)


def ask_to_confirm(request: HttpRequest, sizes: list[PinOverBudget], back: str) -> HttpResponse:
    """The sizes, and a form that posts the same request again."""
    posted = request.POST.lists()
    values = {
        "sizes": sizes[:MAX_SESSIONS_SHOWN],
        "more": len(sizes[MAX_SESSIONS_SHOWN:]),
        "fields": [(name, text) for name, texts in posted for text in texts],
        "confirmed": CONFIRMED,
        "back": back,
    }
    if request.headers.get("HX-Request"):
        return render(request, "session/confirm_pin.html#notice", values)
    return render(request, "session/confirm_pin.html", values, status=409)
