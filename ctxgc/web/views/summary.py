"""The summary: its versions, their sources, and the jobs that make them."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from ctxgc.actions.summarizing.compression import compression_unavailable_reason
from ctxgc.models import Summary
from ctxgc.queries import versions
from ctxgc.queries.payload import next_payload
from ctxgc.queries.summaries import changed_since_written, get_summary
from ctxgc.web import markup
from ctxgc.web.comparison import diff_lines
from ctxgc.web.frame import render_session_page
from ctxgc.web.request import int_param, paginate
from ctxgc.web.wording import as_sentence

VERSIONS_PER_PAGE = 10


@require_safe
def summary(request: HttpRequest, id: str, version: int | None = None) -> HttpResponse:
    """Show a version, by default the newest, or its diff with another (`?against=`)."""
    context = next_payload(id)
    session = context.session
    shown = session.summary if version is None else get_summary(session, version)
    page = paginate(request, versions.versions_of(session), size=VERSIONS_PER_PAGE)
    reach = versions.added_ranges(page)
    values = {
        "tab": "summary",
        "page": page,
        "versions": [(each, reach.get(each.id)) for each in page],
        "memories": session.memories.count(),
        "jobs": versions.recent_jobs(session),
        "obstacle": (cause := compression_unavailable_reason(session)),
        "no_compression": as_sentence(cause),
        "usage": versions.summarizer_usage(session),
        **(_version_values(shown, int_param(request.GET, "against")) if shown else {}),
    }
    return render_session_page(request, "summary/summary.html", context, values)


@require_safe
def memories(request: HttpRequest, id: str) -> HttpResponse:
    context = next_payload(id)
    values = {"tab": "summary", "page": paginate(request, versions.memories_of(context.session))}
    return render_session_page(request, "summary/memories.html", context, values)


def _version_values(shown: Summary, against: int | None) -> dict[str, object]:
    other = get_summary(shown.session, against) if against else None
    return {
        "shown": shown,
        "against": other,
        "lines": diff_lines(other.text, shown.text) if other else None,
        "text": None if other else markup.markdown(shown.text),
        "changed": changed_since_written(shown),
        "sources": versions.source_ranges(shown),
        "reach": versions.covered_range(shown),
    }
