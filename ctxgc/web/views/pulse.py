"""The endpoint that a session's page polls to learn whether the session has changed."""

from dataclasses import asdict

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from ctxgc.queries.pulse import read_change_marker


@require_safe
def pulse(request: HttpRequest, id: str) -> JsonResponse:
    return JsonResponse(asdict(read_change_marker(id)))
