"""The overview, and actions on many sessions at once."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from ctxgc.accounts.access import authorize, projects_of, session_scope, visible
from ctxgc.errors import BadInput, Refused
from ctxgc.models import Run, Session, User
from ctxgc.ops.alerts import AlertKind, alerts, problems_by_session
from ctxgc.ops.overview import (
    DEFAULT_ORDER,
    SessionFilter,
    child_counts,
    last_runs,
    matching_sessions,
    narrow,
    payload_trends,
    policy_names,
    tags_in_use,
)
from ctxgc.ops.totals import CostGroup, costs_by, read_totals, reclaimed_over
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.bulk import for_each_session
from ctxgc.sessions.collect import collect
from ctxgc.sessions.heap import limits_of
from ctxgc.sessions.lookups import get_policy
from ctxgc.sessions.setup import Setup, configure, parse_tags, update_tags
from ctxgc.sessions.spending import Costs, costs_of
from ctxgc.summaries.jobs import request_summary
from ctxgc.web import filters
from ctxgc.web.formatting import as_sentence
from ctxgc.web.overview_charts import Sparkline, reclaimed_chart, sparkline
from ctxgc.web.params import ConsoleRequest, int_param, paginate, safe_redirect_url, signed_in_user
from ctxgc.web.responses import add_bulk_message, operator_actor

PERIODS = {1: "24 h", 7: "7 days", 30: "30 days"}
DEFAULT_DAYS = 7
MAX_COST_ROWS = 10
MAX_MENU_OPTIONS = 200


@dataclass(frozen=True, slots=True)
class SessionListRow:
    session: Session
    sparkline: Sparkline
    problems: list[AlertKind]
    children: dict[str, int]  # by relation
    last_run: Run | None

    @property
    def costs(self) -> Costs:
        return costs_of(self.session)


@require_safe
def sessions(request: ConsoleRequest) -> HttpResponse:
    chosen = filters.session_filter(request.GET)
    days = int_param(request.GET, "days") or DEFAULT_DAYS
    if days not in PERIODS:
        raise BadInput(f'"days" must be one of {", ".join(map(str, PERIODS))}')
    user = signed_in_user(request)
    own = visible(user, Session)
    page = paginate(request, matching_sessions(own, chosen))
    shown = list(page)
    points, problems = payload_trends(shown), problems_by_session([session.id for session in shown])
    children, runs = child_counts(shown), last_runs(shown)
    groups = costs_by(narrow(own, chosen))
    values = {
        "page": page,
        "lines": [
            SessionListRow(
                s,
                sparkline(points[s.id], limits_of(s).budget),
                problems.get(s.id, []),
                children.get(s.id, {}),
                runs.get(s.id),
            )
            for s in shown
        ],
        "chosen": chosen,
        "sort": chosen.sort or DEFAULT_ORDER,
        "filtered": chosen.narrowed,
        "policies": policy_names(),
        "cost_tables": _cost_tables(user, groups),
    }
    if request.htmx.target == "results":
        return render(request, "sessions/_results.html", values)
    values |= {
        "alerts": alerts(projects_of(user)),
        "totals": read_totals(own),
        "chart": reclaimed_chart(reclaimed_over(timedelta(days), session_scope(user))),
        "days": days,
        "periods": PERIODS,
        "tags": sorted({*tags_in_use(own), chosen.tag} - {""}, key=str.casefold),
        "menus": _menus(user, costs_by(own) if chosen.narrowed else groups, chosen),
        "healths": filters.HEALTH_CHOICES,
    }
    return render(request, "sessions/list.html", values)


def _cost_tables(
    user: User, groups: dict[str, list[CostGroup]]
) -> list[tuple[str, list[CostGroup], int]]:
    """Each with its dearest rows, and how many more there are. None until something has a cost."""
    if not any(group.costs.paid for group in groups["project"]):
        return []
    return [
        (name, rows[:MAX_COST_ROWS], len(rows[MAX_COST_ROWS:]))
        for name, rows in groups.items()
        if name != "project" or user.has_several_projects
    ]


def _menus(
    user: User, groups: dict[str, list[CostGroup]], chosen: SessionFilter
) -> list[tuple[str, list[str], str]]:
    """The filters by project, token and model that offer a choice, with their options and value."""
    menus = []
    for name, rows in groups.items():
        names = list(user.roles) if name == "project" else [row.name for row in rows]
        if (value := getattr(chosen, name)) or len(names) > 1:
            options = {*names[:MAX_MENU_OPTIONS], value} - {""}
            menus.append((name, sorted(options, key=str.casefold), value))
    return menus


@require_POST
def bulk(request: ConsoleRequest) -> HttpResponse:
    """With htmx a refusal is a notice, so that the selection and the typed tag stay."""
    go_to = HttpResponseClientRedirect if request.htmx else HttpResponseRedirect
    if request.POST.get("action") == "lab":
        chosen = urlencode({"session": request.POST.getlist("session")}, doseq=True)
        return go_to(f"{reverse('lab')}?{chosen}")
    try:
        done, action = _bulk_action(request.POST, operator_actor(request))
        user, ids = signed_in_user(request), request.POST.getlist("session")
        tally = for_each_session(
            ids, lambda id: action(authorize(user, Session, id, write=True).id)
        )
        add_bulk_message(request, tally, done)
    except Refused as refusal:
        if request.htmx:
            raise
        messages.error(request, as_sentence(str(refusal)))
    return go_to(safe_redirect_url(request, request.POST.get("next"), reverse("sessions")))


def _bulk_action(form: QueryDict, actor: Actor) -> tuple[str, Callable[[str], object]]:
    match form.get("action"):
        case "collect":
            return "Collected {}", lambda id: collect(id, actor)
        case "summarize":
            return "Queued a summary of {}", lambda id: request_summary(id, actor)
        case "tag" | "untag" as action:
            if not (tags := parse_tags(form.get("tags", ""))):
                raise BadInput("give a tag")
            if action == "tag":
                return "Tagged {}", lambda id: update_tags(id, actor, add=tags)
            return "Took the tag off {}", lambda id: update_tags(id, actor, remove=tags)
        case "archive":
            return "Archived {}", lambda id: configure(id, Setup(archived=True), actor)
        case "unarchive":
            setup = Setup(archived=False)
            return "Took {} out of the archive", lambda id: configure(id, setup, actor)
        case "policy":
            setup = Setup(policy=get_policy(form.get("policy", "")).name)
            return f"Gave {{}} the policy {setup.policy}", lambda id: configure(id, setup, actor)
    raise BadInput("choose an action")
