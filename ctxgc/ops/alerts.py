"""Alerts: the rules that decide which sessions need an operator's attention."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from itertools import compress

from django.db.models import (
    BooleanField,
    Exists,
    Expression,
    ExpressionWrapper,
    Max,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
)
from django.utils import timezone

from ctxgc.engine.pressure import Health
from ctxgc.engine.triggers import SIZE_TRIGGERS
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.models import Exchange, Job, Run, Session
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.traffic import RESEND_ASKED
from ctxgc.summaries.queries import summary_is_failing

STUCK_AFTER = timedelta(minutes=5)
FAULT_SHOWN_FOR = timedelta(days=1)
# "Too often" means 5 collections in the last 20 messages of a session appended to in the last day.
TOO_OFTEN_RUNS, TOO_OFTEN_MESSAGES, ACTIVE_WITHIN = 5, 20, timedelta(days=1)


class AlertKind(StrEnum):
    """Worst first."""

    WORKER_DOWN = "worker_down"
    CANNOT_FIT = "cannot_fit"
    OVER_BUDGET = "over_budget"
    GAVE_WAY = "gave_way"
    PROXY_FAULT = "proxy_fault"
    SUMMARY_FAILING = "summary_failing"
    JOB_STUCK = "job_stuck"
    COLLECTING_TOO_OFTEN = "collecting_too_often"
    ABOVE_TRIGGER = "above_trigger"

    @property
    def label(self) -> str:
        if self is AlertKind.GAVE_WAY:
            return "Instructions left out"
        return self.replace("_", " ").capitalize()

    @property
    def advice(self) -> str:
        return _ADVICE[self]

    @property
    def urgent(self) -> bool:
        """True if a provider may reject a payload, or no summaries are being made at all."""
        return self in (AlertKind.WORKER_DOWN, AlertKind.CANNOT_FIT, AlertKind.OVER_BUDGET)


_ADVICE = {
    AlertKind.WORKER_DOWN: "No summaries are being made, though payloads still fit. Restart ctxgc"
    " serve or, with Redis, start ctxgc worker and ctxgc beat.",
    AlertKind.CANNOT_FIT: "System text, tools and pins alone exceed the budget. Release some pins"
    " or raise the budget.",
    AlertKind.OVER_BUDGET: "A run was undone, and the next write will collect again. Pin what"
    " should stay, or raise the budget.",
    AlertKind.GAVE_WAY: Health.GAVE_WAY.advice,
    AlertKind.PROXY_FAULT: "In the last day, a request went through uncollected, or its reply was"
    " not recorded. The agent still got the provider’s answer.",
    AlertKind.SUMMARY_FAILING: "What is collected is not being summarized. Mend the cause, then"
    " test the summarizer in the session’s settings to try again at once.",
    AlertKind.JOB_STUCK: f"No worker has touched a summary for {STUCK_AFTER.seconds // 60} minutes."
    " Check the workers' log and the broker, or add a worker.",
    AlertKind.COLLECTING_TOO_OFTEN: f"{TOO_OFTEN_RUNS} or more collections in {TOO_OFTEN_MESSAGES}"
    " messages, and each breaks the prompt cache. Raise the budget, release pins or lower"
    " low_water.",
    AlertKind.ABOVE_TRIGGER: "System text, tools and pins alone are above the trigger. Release some"
    " pins or raise the trigger.",
}
SESSION_PROBLEMS = tuple(problem for problem in AlertKind if problem is not AlertKind.WORKER_DOWN)


@dataclass(frozen=True, slots=True)
class AlertCase:
    session: str  # empty for a fault in a request that got no session
    title: str
    cause: str


@dataclass(frozen=True, slots=True)
class Alert:
    problem: AlertKind
    cases: tuple[AlertCase, ...] = ()  # most recently updated first


def alerts(projects: Collection[str] | None = None) -> list[Alert]:
    """The problems of these projects, or of all, worst first. Archived sessions are ignored."""
    found = [] if worker_is_up() else [Alert(AlertKind.WORKER_DOWN)]
    failed = Job.objects.filter(session=OuterRef("id")).exclude(error="").order_by("-id")
    affected = Session.objects.filter(has_any_problem(), archived=False).order_by("-updated")
    if projects is not None:
        affected = affected.filter(project__in=projects)
    rows = list(
        affected.values_list("id", "title", Subquery(failed.values("error")[:1]), *_problem_flags())
    )
    for n, problem in enumerate(SESSION_PROBLEMS):
        cases = tuple(
            AlertCase(id, title, (error or "") if problem is AlertKind.SUMMARY_FAILING else "")
            for id, title, error, *flags in rows
            if flags[n]
        )
        if problem is AlertKind.PROXY_FAULT:
            cases = _fault_cases(projects)
        if cases:
            found.append(Alert(problem, cases))
    return found


def problems_by_session(session_ids: Collection[str]) -> dict[str, list[AlertKind]]:
    rows = Session.objects.filter(id__in=session_ids).values_list("id", *_problem_flags())
    return {id: list(compress(SESSION_PROBLEMS, flags)) for id, *flags in rows}


def has_any_problem() -> Q:
    return Q(*map(has_problem, SESSION_PROBLEMS), _connector=Q.OR)


def has_problem(problem: AlertKind) -> Q:
    """A filter for the sessions that have this problem."""
    now = timezone.now()
    jobs = Job.objects.filter(status__in=ACTIVE_STATUSES)
    match problem:
        case AlertKind.SUMMARY_FAILING:
            return summary_is_failing()
        case AlertKind.PROXY_FAULT:
            return Q(id__in=_recent_faults().exclude(session=None).values("session"))
        case AlertKind.JOB_STUCK:
            waiting = Q(status=Job.Status.QUEUED, not_before__lt=now - STUCK_AFTER)
            dropped = Q(status=Job.Status.RUNNING, lease_until__lt=now - STUCK_AFTER)
            return Q(id__in=jobs.filter(waiting | dropped).values("session"))
        case AlertKind.COLLECTING_TOO_OFTEN:
            recent = Run.objects.filter(
                session=OuterRef("id"),
                number__gt=OuterRef("run_count") - 2 * TOO_OFTEN_MESSAGES,  # only limits the scan
                at_message__gt=OuterRef("message_count") - TOO_OFTEN_MESSAGES,
                kind=Run.Kind.COLLECTION,
                trigger__in=SIZE_TRIGGERS,  # not expiry, which is meant to run at every turn
            )
            active = Q(appended__gte=now - ACTIVE_WITHIN, run_count__gte=TOO_OFTEN_RUNS)
            return active & Q(Exists(recent[TOO_OFTEN_RUNS - 1 :]))
        case _:
            return Q(health=Health(problem))


def _problem_flags() -> list[Expression]:
    return [ExpressionWrapper(has_problem(problem), BooleanField()) for problem in SESSION_PROBLEMS]


def _recent_faults() -> QuerySet[Exchange]:
    recent = Exchange.objects.filter(time__gte=timezone.now() - FAULT_SHOWN_FOR)
    return recent.exclude(fault="").exclude(fault=RESEND_ASKED)


def _fault_cases(projects: Collection[str] | None) -> tuple[AlertCase, ...]:
    """The newest fault of each session, and of each token's requests that got no session."""
    # Asked to group them directly, SQLite walks every exchange in the order of its session.
    faults = Exchange.objects.filter(id__in=_recent_faults().values("id"))
    newest = faults.values("session", "token").annotate(newest=Max("id")).values("newest")
    rows = Exchange.objects.filter(id__in=newest).exclude(session__archived=True).order_by("-id")
    if projects is not None:
        rows = rows.filter(token__project__in=projects)
    return tuple(
        AlertCase(id, title, fault) if id else AlertCase("", f"{token}, with no session", fault)
        for id, title, token, fault in rows.values_list(
            "session", "session__title", "token__name", "fault"
        )
    )
