"""Choosing a small experiment for someone who has just imported their logs."""

from collections.abc import Sequence

from ctxgc.errors import Refused
from ctxgc.lab.comparison import build_comparison
from ctxgc.lab.experiments import queue_experiment
from ctxgc.lab.limits import ExperimentQuota
from ctxgc.models import Experiment, Session, User
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.setup import Setup

BUDGETS = (8_000, 16_000, 32_000, 64_000, 128_000)
# Far below the lab's own limits, because someone is waiting for the result.
MAX_SESSIONS = 10
ENOUGH_MESSAGES = 2_000


def queue_sample_experiment(
    owner: User, ids: Sequence[str], setup: Setup, *, reuse: bool = False
) -> Experiment:
    """With `reuse`, an experiment that has asked the same is returned in place of a new one."""
    if not (sessions := _choose_sessions(ids, setup.budget or BUDGETS[0])):
        raise Refused("no session has a reply to replay, within the lab's limits")
    longest = max(session.history_tokens for session in sessions)
    # The two largest that leave something to collect.
    budgets = [each for each in BUDGETS if each * 1.5 < longest][-2:] or [BUDGETS[0]]
    comparison = build_comparison(
        [setup.policy or sessions[0].policy.name], [setup.budget] if setup.budget else budgets
    )
    chosen = [session.id for session in sessions]
    ended_early = (Experiment.Status.FAILED, Experiment.Status.CANCELLED)
    last = Experiment.objects.filter(owner=owner).exclude(status__in=ended_early).order_by("-id")
    asked = (chosen, comparison.policies, comparison.budgets)
    for each in last[:1] if reuse else ():
        if (each.sessions, each.policies, each.budgets) == asked:
            return each
    return queue_experiment(owner, comparison, chosen)


def _choose_sessions(ids: Sequence[str], budget: int) -> list[Session]:
    """The newest, and first those that outgrow the budget."""
    replayable = Session.objects.filter(last_assistant__gt=0).only(
        "created", "message_count", "history_tokens", "policy"
    )
    sessions = [session for batch in batches(ids) for session in replayable.filter(id__in=batch)]
    sessions.sort(key=lambda s: (s.history_tokens > budget, s.created, s.id), reverse=True)
    quota, chosen = ExperimentQuota(), []
    for session in sessions:
        if not quota.take(session.message_count, session.history_tokens):
            chosen.append(session)
        if len(chosen) == MAX_SESSIONS or quota.messages >= ENOUGH_MESSAGES:
            break
    return chosen
