"""Starting, stopping and deleting the lab's experiments, and applying what one found."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from django.conf import settings

from ctxgc.actions.actor import Actor
from ctxgc.actions.background.announcing import announce
from ctxgc.actions.background.spooling import discard, spooling
from ctxgc.actions.bulk import Tally, for_each
from ctxgc.actions.sessions import Setup, configure
from ctxgc.engine.lab.trials import Contender, Method
from ctxgc.engine.limits import checked_budget
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput, Refused, TooBig
from ctxgc.models import Experiment, User
from ctxgc.models.leased import ACTIVE
from ctxgc.models.upload import new_file_name
from ctxgc.queries.lab import limits
from ctxgc.queries.lab.comparison import Comparison
from ctxgc.queries.lookups import get_policy, get_session


def queue_experiment(
    owner: User,
    requested: Comparison,
    session_ids: Sequence[str],
    files: Sequence[tuple[str, Iterable[bytes]]] = (),
) -> Experiment:
    """`file_count` holds (name, chunks of content) pairs."""
    ids = list(dict.fromkeys(session_ids))
    _check_limits(requested, ids, len(files))
    experiment = Experiment(
        owner=owner,
        sessions=ids,
        files=[[name, new_file_name()] for name, _ in files],
        policies=requested.policies,
        budgets=[checked_budget(budget) for budget in requested.budgets],
        prices=requested.prices,
        summarizer_prices=requested.summarizer_prices,
    )
    pairs = zip(files_of(experiment), files, strict=True)
    with spooling({path: chunks for (_, path), (_, chunks) in pairs}, limits.MOST_BYTES):
        experiment.save()
    announce(Experiment)
    return experiment


def _check_limits(requested: Comparison, ids: list[str], file_count: int) -> None:
    if not (ids or file_count):
        raise BadInput("choose a session or a file")
    if not requested.policies:
        raise BadInput("choose a policy")
    for count, limit, noun in (
        (len(requested.policies), limits.MOST_POLICIES, "policies"),
        (len(requested.budgets), limits.MOST_BUDGETS, "budgets"),
        (len(ids) + file_count, limits.MOST_CONVERSATIONS, "sessions and files"),
    ):
        if count > limit:
            raise TooBig(f"an experiment takes at most {limit} {noun}, not {count:,}")
    quota = limits.Room()
    for session in map(get_session, ids):
        if cause := quota.take(session.message_count, session.history_tokens):
            raise TooBig(f"{shorten(str(session), 60)!r} can't be replayed: {cause}")
    requested.notes(())  # raises if a policy names an endpoint that was deleted
    if Experiment.objects.filter(status__in=ACTIVE).count() >= limits.MOST_WAITING:
        raise Refused(f"{limits.MOST_WAITING} experiments are waiting; cancel one, or try later")


def files_of(experiment: Experiment) -> list[tuple[str, Path]]:
    return [(name, Path(settings.DATA_FOLDER, "lab", stored)) for name, stored in experiment.files]


def delete_files(experiment: Experiment) -> None:
    discard(*(path for _, path in files_of(experiment)))


def cancel_experiment(experiment: Experiment) -> None:
    """Conversations that were already replayed keep their results."""
    active = Experiment.objects.filter(id=experiment.id, status__in=ACTIVE)
    active.update(status=Experiment.Status.CANCELLED)
    delete_files(experiment)


def delete_experiment(experiment: Experiment) -> None:
    """Also deletes every text that the experiment stored."""
    cancel_experiment(experiment)
    Experiment.objects.filter(id=experiment.id).delete()


def apply_contender(experiment: Experiment, contender: Contender, actor: Actor) -> Tally:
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
    return for_each(ids, lambda id: configure(id, setup, actor, note))
