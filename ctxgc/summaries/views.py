"""The summary page: versions, jobs, and changes by hand."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.errors import BadInput, NotFound, Refused
from ctxgc.models import Summary
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.summaries import editing, jobs, versions
from ctxgc.summaries.compression import compression_unavailable_reason, request_compression
from ctxgc.summaries.queries import changed_since_written, get_summary
from ctxgc.web.formatting import as_sentence
from ctxgc.web.forms import normalize_newlines
from ctxgc.web.params import ConsoleRequest, int_param, paginate
from ctxgc.web.responses import (
    operator_actor,
    referer_url,
    respond_with_notice,
    respond_with_outcome,
)
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.text_diff import diff_lines
from ctxgc.web.transcript import markup
from ctxgc.web.transcript.markup import visible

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


@require_POST
def start(request: ConsoleRequest, id: str) -> HttpResponse:
    jobs.request_summary(id, operator_actor(request))
    return respond_with_notice(request, "A summary of all but the roots is queued.", _tab_url(id))


@require_POST
def rebuild(request: ConsoleRequest, id: str) -> HttpResponse:
    jobs.request_summary(id, operator_actor(request), rebuild=True)
    notice = "Rebuilding from the originals. The payload keeps its summary until that is done."
    return respond_with_notice(request, notice, _tab_url(id))


@require_POST
def compress(request: ConsoleRequest, id: str) -> HttpResponse:
    request_compression(id, operator_actor(request))
    return respond_with_notice(
        request, "A compression turn is queued. One undo takes it back.", _tab_url(id)
    )


@require_POST
def cancel(request: ConsoleRequest, id: str) -> HttpResponse:
    jobs.cancel(id, operator_actor(request))
    return respond_with_notice(
        request, "Cancelled. The batches that were finished stay.", referer_url(request, id)
    )


@require_POST
def revert(request: ConsoleRequest, id: str, version: int) -> HttpResponse:
    run = editing.revert(id, version, operator_actor(request))
    return respond_with_outcome(request, f"Reverted to version {version}.", _tab_url(id), run)


@require_POST
def reset(request: ConsoleRequest, id: str) -> HttpResponse:
    run = editing.reset(id, operator_actor(request))
    return respond_with_outcome(request, "The summary is reset.", _tab_url(id), run)


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: ConsoleRequest, id: str) -> HttpResponse:
    """Edit the summary. Rejected text is shown again in the form, so that no typing is lost."""
    actor, cause, status = operator_actor(request), "", 200
    text, base = request.POST.get("text"), int_param(request.POST, "base")
    if request.method == "POST":
        opened = visible(get_summary(get_session(id), base).text) if base else ""
        if base and normalize_newlines(text or "").strip() == normalize_newlines(opened).strip():
            return respond_with_notice(request, "Nothing was changed.", _tab_url(id))
        try:
            run = editing.override(id, text or "", actor, expected=base)
            return respond_with_outcome(request, "Saved the summary.", _tab_url(id), run)
        except BadInput as error:
            cause, status = as_sentence(str(error)), 400
        except NotFound:
            raise
        except Refused as error:
            cause, status, base = f"{as_sentence(str(error))} Save again to replace it.", 409, None
    context = next_payload(id)
    newest = context.session.summary
    values = {
        "tab": "summary",
        "cause": cause,
        "text": (newest.text if newest else "") if text is None else text,
        "base": (newest.number if newest else 0) if base is None else base,
    }
    return render_session_page(request, "summary/edit.html", context, values, status)


def _tab_url(id: str) -> str:
    return reverse("summary", args=[id])
