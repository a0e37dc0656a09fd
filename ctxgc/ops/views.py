"""The health check."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from ctxgc.jobs.heartbeats import worker_is_up


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        down = [] if worker_is_up() else ["worker"]
    except Error:
        down = ["database"]  # the worker's heartbeat is stored there
    return JsonResponse({"ok": not down, "down": down}, status=503 if down else 200)
