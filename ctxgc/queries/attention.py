"""What needs an operator's attention. These are the only rules for it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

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
from ctxgc.models import Exchange, Job, Run, Session
from ctxgc.models.leased import ACTIVE
from ctxgc.queries.workers import worker_is_up

STUCK_AFTER = timedelta(minutes=5)
FAULT_SHOWN_FOR = timedelta(days=1)
# Too often is this many collections within so many messages, in a session that is still going.
OFTEN_RUNS, OFTEN_MESSAGES, STILL_GOING = 5, 20, timedelta(days=1)


class Problem(StrEnum):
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
        if self is Problem.GAVE_WAY:
            return "Instructions left out"
        return self.replace("_", " ").capitalize()

    @property
    def advice(self) -> str:
        return _ADVICE[self]

    @property
    def urgent(self) -> bool:
        """Whether a provider may refuse a payload, or no summary is being made at all."""
        return self in (Problem.WORKER_DOWN, Problem.CANNOT_FIT, Problem.OVER_BUDGET)


_ADVICE = {
    Problem.WORKER_DOWN: "No summaries are being made, though payloads still fit. Restart ctxgc"
    " serve or, with Redis, start ctxgc worker and ctxgc beat.",
    Problem.CANNOT_FIT: "System text, tools and pins alone exceed the budget. Release some pins or"
    " raise the budget.",
    Problem.OVER_BUDGET: "A run was undone, and the next write will collect again. Pin what should"
    " stay, or raise the budget.",
    Problem.GAVE_WAY: Health.GAVE_WAY.advice,
    Problem.PROXY_FAULT: "In the last day, a request went through uncollected, or its reply was not"
    " recorded. The agent still got the provider’s answer.",
    Problem.SUMMARY_FAILING: "What is collected is not being summarized. Mend the cause, then"
    " summarize the session to try again at once.",
    Problem.JOB_STUCK: f"No worker has touched a summary for {STUCK_AFTER.seconds // 60} minutes."
    " Check the workers' log and the broker, or add a worker.",
    Problem.COLLECTING_TOO_OFTEN: f"{OFTEN_RUNS} or more collections in {OFTEN_MESSAGES} messages,"
    " and each breaks the prompt cache. Raise the budget, release pins or lower low_water.",
    Problem.ABOVE_TRIGGER: "System text, tools and pins alone are above the trigger. Release some"
    " pins or raise the trigger.",
}
OF_SESSIONS = tuple(problem for problem in Problem if problem is not Problem.WORKER_DOWN)


@dataclass(frozen=True, slots=True)
class Case:
    session: str  # empty for a fault in a request that got no session
    title: str
    cause: str


@dataclass(frozen=True, slots=True)
class Alert:
    problem: Problem
    cases: tuple[Case, ...] = ()  # last written first


def alerts() -> list[Alert]:
    """Every problem that there is now. Archived sessions raise none."""
    found = [] if worker_is_up() else [Alert(Problem.WORKER_DOWN)]
    failed = Job.objects.filter(session=OuterRef("id")).exclude(error="").order_by("-id")
    troubled = Session.objects.filter(having_any(), archived=False).order_by("-updated")
    rows = list(
        troubled.values_list("id", "title", Subquery(failed.values("error")[:1]), *_tests())
    )
    for n, problem in enumerate(OF_SESSIONS):
        cases = tuple(
            Case(id, title, (error or "") if problem is Problem.SUMMARY_FAILING else "")
            for id, title, error, *results in rows
            if results[n]
        )
        if problem is Problem.PROXY_FAULT:
            cases = _fault_cases()
        if cases:
            found.append(Alert(problem, cases))
    return found


def problems_of(session_ids: Collection[str]) -> dict[str, list[Problem]]:
    return {
        id: [problem for problem, has in zip(OF_SESSIONS, results, strict=True) if has]
        for id, *results in Session.objects.filter(id__in=session_ids).values_list("id", *_tests())
    }


def having_any() -> Q:
    return Q(*map(having, OF_SESSIONS), _connector=Q.OR)


def having(problem: Problem) -> Q:
    """The condition on a session."""
    now = timezone.now()
    jobs = Job.objects.filter(status__in=ACTIVE)
    match problem:
        case Problem.SUMMARY_FAILING:
            retrying = jobs.exclude(error="").values("session")
            return Q(summary_failures__gt=0) | Q(id__in=retrying)
        case Problem.PROXY_FAULT:
            return Q(id__in=_faults().exclude(session=None).values("session"))
        case Problem.JOB_STUCK:
            waiting = Q(status=Job.Status.QUEUED, not_before__lt=now - STUCK_AFTER)
            dropped = Q(status=Job.Status.RUNNING, lease_until__lt=now - STUCK_AFTER)
            return Q(id__in=jobs.filter(waiting | dropped).values("session"))
        case Problem.COLLECTING_TOO_OFTEN:
            recent = Run.objects.filter(
                session=OuterRef("id"),
                number__gt=OuterRef("run_count") - 2 * OFTEN_MESSAGES,  # only to bound the reading
                at_message__gt=OuterRef("message_count") - OFTEN_MESSAGES,
                kind=Run.Kind.COLLECTION,
                trigger__in=SIZE_TRIGGERS,  # not expiry, which is meant to run at every turn
            )
            going = Q(appended__gte=now - STILL_GOING, run_count__gte=OFTEN_RUNS)
            return going & Q(Exists(recent[OFTEN_RUNS - 1 :]))
        case _:
            return Q(health=Health(problem))


def _tests() -> list[Expression]:
    return [ExpressionWrapper(having(problem), BooleanField()) for problem in OF_SESSIONS]


def _faults() -> QuerySet[Exchange]:
    return Exchange.objects.filter(time__gte=timezone.now() - FAULT_SHOWN_FOR).exclude(fault="")


def _fault_cases() -> tuple[Case, ...]:
    """The newest fault of each session, and of each token's requests that got no session."""
    # Asked to group them directly, SQLite walks every exchange in the order of its session.
    faults = Exchange.objects.filter(id__in=_faults().values("id"))
    newest = faults.values("session", "token").annotate(newest=Max("id")).values("newest")
    rows = Exchange.objects.filter(id__in=newest).exclude(session__archived=True).order_by("-id")
    return tuple(
        Case(id, title, fault) if id else Case("", f"{token}, with no session", fault)
        for id, title, token, fault in rows.values_list(
            "session", "session__title", "token__name", "fault"
        )
    )
