"""Telling the operator's webhook when a session starts or stops needing attention."""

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
from ctxgc.queries.attention import Problem, alerts

logger = logging.getLogger(__name__)

MOST_EVENTS = 200
TIMEOUT = 10

Pair = tuple[str, str]  # a session's id, and a problem


def notify() -> None:
    """One request with what has changed. What was not accepted is sent again the next time."""
    if not settings.WEBHOOK_URL:
        return
    now = [(case.session, alert.problem.value) for alert in alerts() for case in alert.cases]
    told = {(row.session_id, row.problem): row.id for row in Notice.objects.all()}
    current = dict.fromkeys(now)  # worst first
    raised = [pair for pair in current if pair not in told][:MOST_EVENTS]
    resolved = [pair for pair in told if pair not in current][: MOST_EVENTS - len(raised)]
    if (raised or resolved) and _deliver(_message(raised, resolved)):
        with transaction.atomic():
            rows = (Notice(session_id=id, problem=problem) for id, problem in raised)
            Notice.objects.bulk_create(rows, ignore_conflicts=True)
            Notice.objects.filter(id__in=[told[pair] for pair in resolved]).delete()


def _message(raised: list[Pair], resolved: list[Pair]) -> dict[str, Any]:
    """Nothing in it comes from a conversation, not even a title: a purge could not reach it."""
    changes = {"raised": raised, "resolved": resolved}
    lines = [
        f"ctxgc, {status}: {Problem(problem).label} ({count:,})"
        + (f". {Problem(problem).advice}" if status == "raised" else "")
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
    """The URL is often the secret itself, so no failure quotes it."""
    body, headers = json.dumps(message).encode(), {"Content-Type": "application/json"}
    if secret := settings.WEBHOOK_SECRET:
        digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers["X-Ctxgc-Signature"] = f"sha256={digest}"
    try:
        with httpx2.stream(
            "POST", settings.WEBHOOK_URL, content=body, headers=headers, timeout=TIMEOUT
        ) as response:
            if response.is_success:
                return True
            cause = f"it answered {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = type(error).__name__
    logger.warning("CTXGC_WEBHOOK_URL did not take its message, and will be tried again: %s", cause)
    return False
