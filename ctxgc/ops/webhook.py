"""Notify the operator's webhook when a session starts or stops needing attention."""

import hashlib
import hmac
import json
import logging
from collections import Counter
from typing import Any

import httpx2
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from ctxgc.models import Notice
from ctxgc.ops.alerts import AlertKind, alerts

logger = logging.getLogger(__name__)

MAX_EVENTS = 200
TIMEOUT_SECONDS = 10

SessionProblem = tuple[str, str]  # a session's id, and a problem


def notify() -> None:
    """Send what has changed in one request. If it fails, the next call sends it again."""
    if not settings.WEBHOOK_URL:
        return
    current = dict.fromkeys((c.session, a.problem.value) for a in alerts() for c in a.cases)
    notified = {(row.session_id, row.problem): row.id for row in Notice.objects.all()}
    raised = [pair for pair in current if pair not in notified][:MAX_EVENTS]
    resolved = [pair for pair in notified if pair not in current][: MAX_EVENTS - len(raised)]
    if (raised or resolved) and _deliver(_build_message(raised, resolved)):
        with transaction.atomic():
            rows = (Notice(session_id=id, problem=problem) for id, problem in raised)
            Notice.objects.bulk_create(rows, ignore_conflicts=True)
            Notice.objects.filter(id__in=[notified[pair] for pair in resolved]).delete()


def _build_message(raised: list[SessionProblem], resolved: list[SessionProblem]) -> dict[str, Any]:
    """Includes no conversation text, not even a title, since a purge could not take it back."""
    changes = {"raised": raised, "resolved": resolved}
    lines = [
        f"ctxgc, {status}: {AlertKind(problem).label} ({count:,})"
        + (f". {AlertKind(problem).advice}" if status == "raised" else "")
        for status, pairs in changes.items()
        for problem, count in Counter(problem for _, problem in pairs).items()
    ]
    events = [
        {
            "status": status,
            "problem": problem,
            "session": id or None,
            "path": f"/sessions/{id}/" if id else "/",
        }
        for status, pairs in changes.items()
        for id, problem in pairs
    ]
    return {"text": "\n".join(lines), "time": timezone.now().isoformat(), "events": events}


def _deliver(message: dict[str, Any]) -> bool:
    """The URL often contains a secret, so it is never logged."""
    body, headers = json.dumps(message).encode(), {"Content-Type": "application/json"}
    if secret := settings.WEBHOOK_SECRET:
        digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers["X-Ctxgc-Signature"] = f"sha256={digest}"
    try:
        with httpx2.stream(
            "POST", settings.WEBHOOK_URL, content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as response:
            if response.is_success:
                return True
            cause = f"it answered {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = type(error).__name__
    logger.warning("CTXGC_WEBHOOK_URL did not take its message, and will be tried again: %s", cause)
    return False
