"""Starting, stopping and deleting the lab's experiments, and applying what one found."""

from collections.abc import Iterable, Sequence

from ctxgc.accounts.access import authorize
from ctxgc.accounts.projects import chosen_project
from ctxgc.engine.limits import validate_budget
from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, Refused, TooBig
from ctxgc.jobs.signals import signal_work_queued
from ctxgc.jobs.spool import spool_files
from ctxgc.lab import limits
from ctxgc.lab.comparison import Comparison
from ctxgc.lab.files import (
    delete_experiment_files,
    delete_files_with_purged_text,
    experiment_files,
)
from ctxgc.lab.scoring.trials import Contender, Method
from ctxgc.models import Experiment, Session, User
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.upload import new_file_name
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.bulk import BulkResult, for_each_session
from ctxgc.sessions.lookups import get_policy, get_session
from ctxgc.sessions.setup import Setup, configure


def queue_experiment(
    owner: User,
    requested: Comparison,
    session_ids: Sequence[str],
    files: Sequence[tuple[str, Iterable[bytes]]] = (),
    project: str | None = None,
) -> Experiment:
    """`files` holds (name, chunks of content) pairs. Sessions, if any, decide the `project`."""
    ids = list(dict.fromkeys(session_ids))
    checked = ids[: limits.MAX_CONVERSATIONS]  # any more are refused below
    projects = {authorize(owner, Session, id, write=True).project_id for id in checked}
    _check_limits(requested, ids, len(files))
    if len(projects) > 1:
        raise BadInput("choose the sessions of one project, whose members then see the results")
    experiment = Experiment(
        project=chosen_project(owner, projects.pop() if projects else project),
        owner=owner,
        sessions=ids,
        files=[[name, new_file_name()] for name, _ in files],
        policies=requested.policies,
        budgets=[validate_budget(budget) for budget in requested.budgets],
        prices=requested.prices,
        summarizer_prices=requested.summarizer_prices,
    )
    pairs = zip(experiment_files(experiment), files, strict=True)
    with spool_files({path: chunks for (_, path), (_, chunks) in pairs}, limits.MAX_BYTES):
        experiment.save()
    signal_work_queued(Experiment)
    return experiment


def _check_limits(requested: Comparison, ids: list[str], file_count: int) -> None:
    if not (ids or file_count):
        raise BadInput("choose a session or a file")
    if not requested.policies:
        raise BadInput("choose a policy")
    for count, limit, noun in (
        (len(requested.policies), limits.MAX_POLICIES, "policies"),
        (len(requested.budgets), limits.MAX_BUDGETS, "budgets"),
        (len(ids) + file_count, limits.MAX_CONVERSATIONS, "sessions and files"),
    ):
        if count > limit:
            raise TooBig(f"an experiment takes at most {limit} {noun}, not {count:,}")
    quota = limits.ExperimentQuota()
    for session in map(get_session, ids):
        if cause := quota.take(session.message_count, session.history_tokens):
            raise TooBig(f"{shorten(str(session), 60)!r} can't be replayed: {cause}")
    requested.notes(())  # raises if a policy names an endpoint that was deleted
    if Experiment.objects.filter(status__in=ACTIVE_STATUSES).count() >= limits.MAX_WAITING:
        raise Refused(f"{limits.MAX_WAITING} experiments are waiting; cancel one, or try later")


def cancel_experiment(experiment: Experiment) -> None:
    """Conversations that were already replayed keep their results."""
    active = Experiment.objects.filter(id=experiment.id, status__in=ACTIVE_STATUSES)
    if active.update(status=Experiment.Status.CANCELLED):
        delete_files_with_purged_text(experiment, search=False)


def delete_experiment(experiment: Experiment) -> None:
    """Also deletes every text that the experiment stored."""
    cancel_experiment(experiment)
    delete_experiment_files(experiment)
    Experiment.objects.filter(id=experiment.id).delete()


def apply_contender(experiment: Experiment, contender: Contender, actor: Actor) -> BulkResult:
    """Set the contender's policy, and its budget if it has one, on the replayed sessions."""
    if contender.method is not Method.POLICY:
        raise BadInput("only a policy can be applied")
    if get_policy(contender.policy).settings != experiment.policies[contender.policy]:
        raise Refused(f"the policy {contender.policy} has been edited since; run it again")
    subjects = experiment.subjects.exclude(session=None).order_by("number")
    if not (ids := [str(id) for id in subjects.values_list("session", flat=True)]):
        raise Refused("this experiment replayed no stored session")
    setup = Setup(policy=contender.policy, budget=contender.budget)
    note = f"Applied from the lab's experiment {experiment.id}"
    return for_each_session(ids, lambda id: configure(id, setup, actor, note))
