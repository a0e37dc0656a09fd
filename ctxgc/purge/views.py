"""Purge pages and the audit log. The string to purge goes in a POST body, never in a URL."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.accounts.access import authorize, check_may_purge, visible
from ctxgc.errors import BadInput, Forbidden, Refused
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.models import Project, Purge, Session
from ctxgc.purge import preview, requests
from ctxgc.purge.work import REQUEST_SECONDS, run_purge
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.lookups import get_purge, get_session
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest, paginate, signed_in_user
from ctxgc.web.responses import require_operator

PREVIEW_SECONDS = 10
MAX_LISTED = 100

_require_get_or_post = require_http_methods(["GET", "HEAD", "POST"])


@require_safe
def purges(request: ConsoleRequest) -> HttpResponse:
    user = signed_in_user(request)
    page = paginate(request, visible(user, Purge).order_by("-id"))
    expiring = [project for project in visible(user, Project) if project.days_kept]
    return render(request, "purges/list.html", {"page": page, "expiring": expiring})


@require_safe
def entry(request: ConsoleRequest, id: int) -> HttpResponse:
    purge = get_purge(id)
    values = {
        "purge": purge,
        "places": sorted(purge.places.items()),
        "listed": purge.sessions[:MAX_LISTED],
        "unattended": purge.active and not worker_is_up(),
    }
    return render(request, f"purges/entry.html{'#entry' if request.htmx else ''}", values)


@_require_get_or_post
def session(request: ConsoleRequest, id: str) -> HttpResponse:
    actor, found = _authorize(request), preview.preview_sessions([id])

    def create(note: str) -> Purge:
        if request.POST.get("sessions") != str(len(found.sessions)):
            raise BadInput("its branches or sub-agents have changed since you looked")
        return requests.purge_sessions([id], actor, with_children=True, note=note)

    return _confirm(request, "purges/session.html", {"session": get_session(id)}, found, create)


@_require_get_or_post
def part(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    actor, session = _authorize(request), get_session(id)
    found = preview.preview_parts(session, preview.parts_to_purge(session, [], [number]))

    def create(note: str) -> Purge:
        return requests.purge_parts(id, actor, part_ids=[number], note=note)

    return _confirm(
        request, "purges/part.html", {"session": session, "number": number}, found, create
    )


@_require_get_or_post
@never_cache
@sensitive_post_parameters()
def string(request: ConsoleRequest) -> HttpResponse:
    id = (request.POST if request.method == "POST" else request.GET).get("session", "").strip()
    _authorize(request)
    text = request.POST.get("string", "")
    values: dict[str, Any] = {"string": text, "within": id}
    if request.method != "POST":
        return render(request, "purges/string.html", values)
    try:
        actor, text = _authorize(request, everywhere=not id), preview.validate_purge_string(text)
        if id:
            authorize(signed_in_user(request), Session, id, write=True)
        if "confirm" in request.POST:
            note = _confirmed_note(request)
            return _run_and_redirect(requests.purge_string(text, id, actor, note), text)
        values |= _preview_values(preview.preview_string(text, id, PREVIEW_SECONDS))
    except Refused as refusal:
        values["cause"] = as_sentence(str(refusal))
        status = 403 if isinstance(refusal, Forbidden) else 400
        return render(request, "purges/string.html", values, status=status)
    return render(request, "purges/string.html", values)


@_require_get_or_post
def lift_purge(request: ConsoleRequest, id: int) -> HttpResponse:
    actor, purge = _authorize(request), get_purge(id)
    if not purge.sessions and not require_operator(request).is_staff:
        raise Forbidden("only an admin can lift a purge that holds everywhere")
    if request.method != "POST":
        return render(request, "purges/lift.html", {"purge": purge})
    if request.POST.get("confirm", "").strip().lower() != "stop":
        values = {"purge": purge, "cause": "Type “stop” to confirm."}
        return render(request, "purges/lift.html", values, status=400)
    requests.lift_bans(id, actor)
    return redirect("purge", id)


@require_POST
def retry(request: ConsoleRequest, id: int) -> HttpResponse:
    _authorize(request)
    return _run_and_redirect(requests.retry_purge(id))


def _authorize(request: ConsoleRequest, *, everywhere: bool = False) -> Actor:
    check_may_purge(user := require_operator(request), everywhere=everywhere)
    return Actor.of(user)


def _confirm(
    request: ConsoleRequest,
    template: str,
    values: dict[str, Any],
    found: preview.PurgePreview,
    create: Callable[[str], Purge],
) -> HttpResponse:
    if request.method == "POST":
        try:
            return _run_and_redirect(create(_confirmed_note(request)))
        except BadInput as refusal:
            values["cause"] = as_sentence(str(refusal))
    return render(
        request, template, values | _preview_values(found), status=400 if "cause" in values else 200
    )


def _confirmed_note(request: ConsoleRequest) -> str:
    """Check that the user typed the confirmation, and return their note."""
    if request.POST.get("confirm", "").strip().lower() != "purge":
        raise BadInput("type “purge” to confirm")
    return request.POST.get("note", "")


def _preview_values(found: preview.PurgePreview) -> dict[str, Any]:
    return {
        "found": found,
        "reached": [(each, each.places.most_common()) for each in found.sessions[:MAX_LISTED]],
        "unlisted": len(found.sessions[MAX_LISTED:]),
        "elsewhere": found.elsewhere.most_common(),
    }


def _run_and_redirect(purge: Purge, text: str = "") -> HttpResponse:
    run_purge(purge, seconds=REQUEST_SECONDS, string=text)
    return redirect("purge", purge.id)
