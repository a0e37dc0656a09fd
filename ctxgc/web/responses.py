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

from ctxgc.models import Run, User
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.bulk import BulkResult
from ctxgc.sessions.log import fate_counts
from ctxgc.web.formatting import describe_outcome
from ctxgc.web.middleware import SESSION_CHANGED_EVENT
from ctxgc.web.params import ConsoleRequest, safe_redirect_url, signed_in_user


def require_operator(request: ConsoleRequest) -> User:
    """The signed-in user, if an operator of the page's project or, if it has none, of any."""
    if not (user := signed_in_user(request)).can_operate:
        raise PermissionDenied("a viewer can read sessions but not change them")
    return user


def operator_actor(request: ConsoleRequest) -> Actor:
    return Actor.of(require_operator(request))


def notice_with_outcome(done: str, run: Run | None) -> str:
    return f"{done} {describe_outcome(run, fate_counts(run))}" if run else done


def referer_url(request: ConsoleRequest, id: str) -> str:
    return safe_redirect_url(request, request.headers.get("Referer"), reverse("session", args=[id]))


def respond_with_notice(
    request: ConsoleRequest, notice: str, next_url: str, run: Run | None = None
) -> HttpResponse:
    """If the `run` left the payload over budget, the notice is a warning that stays."""
    warns = run is not None and run.over_budget
    if request.htmx:
        response = render(request, "_notice.html", {"notice": notice, "failed": warns})
        return trigger_client_event(response, SESSION_CHANGED_EVENT)
    messages.add_message(request, messages.ERROR if warns else messages.SUCCESS, notice)
    return HttpResponseRedirect(next_url)


def respond_with_outcome(
    request: ConsoleRequest, done: str, next_url: str, run: Run | None
) -> HttpResponse:
    """The notice says what was `done`, and what the `run` did to the payload."""
    return respond_with_notice(request, notice_with_outcome(done, run), next_url, run)


def add_bulk_message(request: ConsoleRequest, tally: BulkResult, done: str) -> None:
    level = messages.ERROR if tally.refusals else messages.SUCCESS
    messages.add_message(request, level, tally.report(done))
