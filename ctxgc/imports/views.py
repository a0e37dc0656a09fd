"""Uploading files to the console, and downloading a session."""

from collections.abc import AsyncIterator
from typing import IO

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe

from ctxgc.accounts.access import visible
from ctxgc.accounts.projects import chosen_project
from ctxgc.errors import BadInput, NotFound
from ctxgc.formats.files import CHUNK_BYTES
from ctxgc.imports.exports import EXPORT_FORMATS, export_to_file
from ctxgc.imports.uploads import (
    HAS_ERRORS,
    any_upload_active,
    cancel_upload,
    latest_upload_batch,
    queue_upload,
    uploads_to_show,
)
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.models import Upload
from ctxgc.ops.overview import policy_names
from ctxgc.sessions.setup import Setup
from ctxgc.web.params import ConsoleRequest, int_param, paginate, signed_in_user
from ctxgc.web.responses import require_operator

UPLOADS_PER_PAGE = 100
MAX_FAULTY_NAMES = 10
MAX_FOLDER_CHARS = 255


@require_safe
def uploads(request: ConsoleRequest) -> HttpResponse:
    own = visible(signed_in_user(request), Upload)
    active, drop = any_upload_active(own), latest_upload_batch(own)
    faulty = drop.filter(HAS_ERRORS)
    values = {
        "page": paginate(request, uploads_to_show(own), size=UPLOADS_PER_PAGE),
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
    project = chosen_project(owner, request.POST.get("project"))
    setup = Setup(
        policy=request.POST.get("policy") or None, budget=int_param(request.POST, "budget")
    )
    if not (files := request.FILES.getlist("file")):
        raise BadInput("choose a file")
    folder = request.POST.get("folder", "")[-MAX_FOLDER_CHARS:]
    for file in files:
        name = "/".join(filter(None, (folder, file.name or "upload")))
        queue_upload(owner, name, file.chunks(), setup, project.name)
    return HttpResponse(status=204) if request.htmx else redirect("uploads")


@require_POST
def cancel(request: ConsoleRequest, id: int) -> HttpResponse:
    require_operator(request)
    cancel_upload(id)
    return redirect("uploads")


@require_safe
def download(request: HttpRequest, id: str, format: str) -> StreamingHttpResponse:
    if format not in EXPORT_FORMATS:
        raise NotFound(f"choose a format from {', '.join(EXPORT_FORMATS)}")
    return StreamingHttpResponse(
        _chunks(export_to_file(id, format)),
        content_type="text/markdown; charset=utf-8" if format == "markdown" else "application/json",
        headers={
            "Content-Disposition": content_disposition_header(True, id + EXPORT_FORMATS[format])
        },
    )


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
