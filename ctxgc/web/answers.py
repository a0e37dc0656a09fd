"""Permission checks and responses for the views that change data.

A write answers htmx with a notice and an event, on which each view fetches what it shows.
A plain form gets a redirect.
"""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django_htmx.http import trigger_client_event

from ctxgc.actions.actor import Actor
from ctxgc.actions.bulk import Tally
from ctxgc.models import Run, User
from ctxgc.queries.runs import moves_of
from ctxgc.web.middleware import CHANGED
from ctxgc.web.request import Request, local_url
from ctxgc.web.wording import outcome


def operating_user(request: Request) -> User:
    """The signed-in user. Raises PermissionDenied for a viewer."""
    if not (isinstance(request.user, User) and request.user.can_operate):
        raise PermissionDenied("a viewer can read sessions but not change them")
    return request.user


def operator(request: Request) -> Actor:
    return Actor.of(operating_user(request))


def report(done: str, run: Run | None) -> str:
    return f"{done} {outcome(run, moves_of(run))}" if run else done


def back(request: Request, id: str) -> str:
    return local_url(request, request.headers.get("Referer"), reverse("session", args=[id]))


def answer(request: Request, notice: str, next_url: str) -> HttpResponse:
    if request.htmx:
        return trigger_client_event(render(request, "_notice.html", {"notice": notice}), CHANGED)
    messages.success(request, notice)
    return HttpResponseRedirect(next_url)


def announce(request: Request, tally: Tally, done: str) -> None:
    level = messages.ERROR if tally.refusals else messages.SUCCESS
    messages.add_message(request, level, tally.report(done))
