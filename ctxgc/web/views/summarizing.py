"""Ask for a summary, cancel it, or change it by hand."""

from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from ctxgc.actions.summarizing import jobs, versions
from ctxgc.actions.summarizing.compression import request_compression
from ctxgc.errors import BadInput, NotFound, Refused
from ctxgc.forms import normalize_newlines
from ctxgc.queries.lookups import get_session
from ctxgc.queries.payload import next_payload
from ctxgc.queries.summaries import get_summary
from ctxgc.web.answers import notice_with_outcome, operator_actor, referer_url, respond_with_notice
from ctxgc.web.frame import render_session_page
from ctxgc.web.markup import visible
from ctxgc.web.request import ConsoleRequest, int_param
from ctxgc.web.wording import as_sentence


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
    run = versions.revert(id, version, operator_actor(request))
    return respond_with_notice(
        request, notice_with_outcome(f"Reverted to version {version}.", run), _tab_url(id)
    )


@require_POST
def reset(request: ConsoleRequest, id: str) -> HttpResponse:
    run = versions.reset(id, operator_actor(request))
    return respond_with_notice(
        request, notice_with_outcome("The summary is reset.", run), _tab_url(id)
    )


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
            run = versions.override(id, text or "", actor, expected=base)
            return respond_with_notice(
                request, notice_with_outcome("Saved the summary.", run), _tab_url(id)
            )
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
