"""Importing files by dropping them on the console."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from ctxgc.actions.imports.uploads import cancel_upload, queue_upload
from ctxgc.actions.sessions import Setup
from ctxgc.errors import BadInput
from ctxgc.queries.sessions import policy_names
from ctxgc.queries.uploads import (
    HAS_ERRORS,
    any_upload_active,
    latest_upload_batch,
    uploads_to_show,
)
from ctxgc.queries.workers import worker_is_up
from ctxgc.web.answers import require_operator
from ctxgc.web.request import ConsoleRequest, int_param, paginate

UPLOADS_PER_PAGE = 100
MAX_FAULTY_NAMES = 10


@require_safe
def uploads(request: ConsoleRequest) -> HttpResponse:
    active, drop = any_upload_active(), latest_upload_batch()
    faulty = drop.filter(HAS_ERRORS)
    values = {
        "page": paginate(request, uploads_to_show(), size=UPLOADS_PER_PAGE),
        "drop_count": drop.count(),
        "faulty_count": faulty.count(),
        "faulty_names": faulty.values_list("name", flat=True)[:MAX_FAULTY_NAMES],
        "active": active,
        "unattended": active and not worker_is_up(),
        "policies": policy_names(),
    }
    return render(request, f"uploads/list.html{'#uploads' if request.htmx else ''}", values)


@require_POST
def add(request: ConsoleRequest) -> HttpResponse:
    owner = require_operator(request)
    setup = Setup(
        policy=request.POST.get("policy") or None, budget=int_param(request.POST, "budget")
    )
    if not (files := request.FILES.getlist("file")):
        raise BadInput("choose a file")
    folder = request.POST.get("folder", "")[:255]
    for file in files:
        name = "/".join(filter(None, (folder, file.name or "upload")))
        queue_upload(owner, name, file.chunks(), setup)
    return HttpResponse(status=204) if request.htmx else redirect("uploads")


@require_POST
def cancel(request: ConsoleRequest, id: int) -> HttpResponse:
    require_operator(request)
    cancel_upload(id)
    return redirect("uploads")
