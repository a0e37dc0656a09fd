"""What the agent knows, and the notes and rules that an operator adds to it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from ctxgc.accounts.access import check_may_change_policy
from ctxgc.errors import BadInput
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.rules import Rule, RuleKind, set_rule
from ctxgc.summaries.status import summary_progress
from ctxgc.web.knowledge import read_knowledge
from ctxgc.web.params import ConsoleRequest, enum_param, signed_in_user
from ctxgc.web.responses import (
    operator_actor,
    respond_with_outcome,
)
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.transcript.part_filter import tools_called


@require_safe
def knowledge(request: HttpRequest, id: str) -> HttpResponse:
    """All of it or, with `?glance`, only the panel that is above the history."""
    context, glance = next_payload(id), "glance" in request.GET
    session = context.session
    values = {"knowledge": read_knowledge(context, tools_called(session), glance=glance)}
    if glance:
        frame = {"session": session, "progress": summary_progress(session)}
        return render(request, "session/_knowledge.html", frame | values)
    return render_session_page(request, "session/knowledge.html", context, values)


@require_POST
def change_rule(request: ConsoleRequest, id: str) -> HttpResponse:
    actor, posted = operator_actor(request), request.POST
    if not (kind := enum_param(posted, "kind", RuleKind)):
        raise BadInput("choose a kind of rule")
    rule = Rule(kind, posted.get("text", ""), in_policy=posted.get("scope") == "policy")
    if rule.in_policy:
        check_may_change_policy(signed_in_user(request), get_session(id).policy)
    wanted = "remove" not in posted
    run = set_rule(id, rule, actor, wanted=wanted)
    done = "{} the {} for {}.".format(
        "Added" if wanted else "Removed",
        "note" if kind is RuleKind.NOTE else "rule",
        "every session of the policy" if rule.in_policy else "this session",
    )
    return respond_with_outcome(request, done, reverse("session", args=[id]), run)
