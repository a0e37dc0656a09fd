"""A session's title, tags, policy, model, budget and overrides."""

from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from ctxgc.accounts.tokens import agent_tokens_for
from ctxgc.errors import BadInput
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import configure
from ctxgc.summaries.calls import check_summarizer
from ctxgc.summaries.recovery import retry_summaries
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest
from ctxgc.web.responses import (
    notice_with_outcome,
    operator_actor,
    require_operator,
    respond_with_notice,
)
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.settings_form import SettingsForm

# Short, because the user waits for the page while the summarizer is tested.
MAX_TEST_SECONDS = 30.0


@require_http_methods(["GET", "HEAD", "POST"])
def settings(request: ConsoleRequest, id: str) -> HttpResponse:
    form = None
    if request.method == "POST":
        actor = operator_actor(request)
        with locked(id) as session:
            form = SettingsForm(session, request.POST)
            try:
                if form.is_valid():
                    run = configure(id, form.setup(), actor)
                    notice = (
                        notice_with_outcome("Saved the settings.", run)
                        if run
                        else "Nothing was changed."
                    )
                    return respond_with_notice(request, notice, request.path, run)
            except BadInput as error:
                form.add_error(None, as_sentence(str(error)))
    context = next_payload(id)
    form = form or SettingsForm(context.session)
    given, others = agent_tokens_for(context.session)
    values = {"tab": "settings", "form": form, "given": given, "others": others}
    status = 409 if form.conflicts else 400 if form.errors else 200
    return render_session_page(request, "session/settings.html", context, values, status)


@require_POST
def test_summarizer(request: ConsoleRequest, id: str) -> HttpResponse:
    require_operator(request)
    policy = policy_of(get_session(id))
    notice = check_summarizer(
        policy.model_copy(update={"timeout": min(policy.timeout, MAX_TEST_SECONDS)})
    )
    retry_summaries(id)
    return respond_with_notice(request, notice, reverse("session-settings", args=[id]))
