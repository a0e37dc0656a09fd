"""`GET /metrics`, in Prometheus's text format. docs/monitoring.md lists them."""

import os
from collections.abc import Iterator, Mapping

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET
from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ctxgc.accounts.access import sees_every_project, visible
from ctxgc.api import base
from ctxgc.errors import Forbidden, Refused
from ctxgc.jobs.heartbeats import job_backlog
from ctxgc.models import Session, Token
from ctxgc.ops.alerts import AlertKind, alerts
from ctxgc.ops.totals import read_totals

# Only these first path segments become labels, since a caller can make up any number of paths.
_AREAS = ("api", "proxy", "mcp", "admin", "static", "healthz", "metrics")

disable_created_metrics()  # type: ignore[no-untyped-call]
_request_duration = Histogram(
    "ctxgc_request_duration_seconds",
    "Time until the last byte of the answer. The proxy's includes the provider's.",
    ["area", "status"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120),
    registry=None,
)


def observe_request(path: str, status: int, seconds: float) -> None:
    start = path.split("/")[1] if path.startswith("/") else ""
    _request_duration.labels(start if start in _AREAS else "console", status).observe(seconds)


@login_not_required
@require_GET
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        token = base.Bearer()(request)
        if token.role == Token.Role.AGENT:
            raise Forbidden("metrics cover all sessions, so they take a viewer's token")
    except Refused as error:
        return base.refusal_response(error)
    registry = CollectorRegistry()
    if token.user.is_staff or sees_every_project(token):  # requests are timed for the whole server
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(_request_duration)
    registry.register(_DatabaseCollector(token))
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _DatabaseCollector(Collector):
    """A project's metrics. All are gauges, not counters, since a purge lowers them."""

    def __init__(self, token: Token) -> None:
        self.token = token

    def collect(self) -> Iterator[GaugeMetricFamily]:
        project = self.token.project_id
        sums, jobs = read_totals(visible(self.token, Session)), job_backlog(project)
        found = {alert.problem: alert for alert in alerts([project])}
        yield _gauge(
            "worker_up", "1 if background work is done.", AlertKind.WORKER_DOWN not in found
        )
        cases: dict[str, float] = {
            problem: len(found[problem].cases) if problem in found else 0
            for problem in AlertKind
            if problem is not AlertKind.WORKER_DOWN
        }
        yield _gauges("sessions_in_trouble", "Sessions that need attention.", "problem", cases)
        yield _gauge("sessions", "Sessions, archived ones included.", sums.sessions)
        yield _gauge("messages", "Messages stored.", sums.messages)
        yield _gauge("runs", "Entries in the CwGC log.", sums.runs)
        tokens = {"history": sums.history, "payload": sums.payloads, "reclaimed": sums.reclaimed}
        yield _gauges("tokens", "Tokens in all sessions.", "of", tokens)
        costs = sums.costs
        dollars = {
            "sent": costs.sent_cost,
            "summarizer": costs.summary_cost,
            "uncollected": costs.whole_cost,
        }
        yield _gauges("cost_dollars", "Input costs, and what they would have been.", "of", dollars)
        waiting = {"queued": jobs.queued, "running": jobs.running}
        yield _gauges("jobs", "Summaries and compression turns.", "status", waiting)
        yield _gauge("job_wait_seconds", "Since the oldest queued job fell due.", jobs.wait)


def _gauge(name: str, help: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ctxgc_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"ctxgc_{name}", help, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
