"""Reading a proof's conversations, and noticing when one is pruned, edited or purged meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Max, QuerySet

from ctxgc.errors import NotFound, Refused
from ctxgc.jobs.leases import LeaseLost
from ctxgc.lab.comparison import ReplayInput, replay_input_from_session
from ctxgc.lab.files import has_its_files, read_experiment_files
from ctxgc.models import Experiment, Purge, Subject
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.identity import lock_owner


class Outdated(Exception):
    """What was read of a conversation may no longer be sent. It has to be read again."""


@dataclass(slots=True)
class Source:
    subject: Subject
    history: ReplayInput
    last_purge: int  # the newest when it was read
    version: int = 0  # of its session

    def check_current(self) -> None:
        """Call just before sending. A session may have grown, but not changed."""
        if self.history.session:
            try:
                session = get_session(self.history.session)
            except NotFound:
                raise Outdated from None
            if session.version != self.version:
                now, then = replay_input_from_session(session, hide_pruned=True), self.history
                if (now.messages[: len(then.messages)], now.tools) != (then.messages, then.tools):
                    raise Outdated
                self.version = session.version
        if _text_purges().filter(id__gt=self.last_purge).exists():
            raise Outdated

    def lock_against_purges(self) -> bool:
        """In a transaction: whether a reply may be stored. A later purge then waits to find it."""
        try:
            if self.history.session:
                get_session(self.history.session, lock=True)
            else:
                lock_owner(self.subject.experiment.owner)
        except NotFound:
            return False
        newer = _text_purges().filter(id__gt=self.last_purge)
        return not any(_covers(purge, self.subject) for purge in newer)


def read_sources(
    experiment: Experiment, subjects: Sequence[Subject], tick: Callable[[], None]
) -> Iterator[Source]:
    """Those of the subjects whose session or file is still there, one in memory at a time."""
    for subject in subjects:
        if subject.session_id:
            last_purge = _settled_purges([subject])
            with suppress(NotFound):
                session = get_session(subject.session_id)
                history = replay_input_from_session(session, hide_pruned=True)
                yield Source(subject, history, last_purge, session.version)
    wanted = {subject.number: subject for subject in subjects if not subject.session_id}
    last_purge = _settled_purges(list(wanted.values())) if wanted else 0
    if wanted and has_its_files(experiment):
        screen = hooks.screen(None, experiment.project_id)
        for number, history in read_experiment_files(experiment, screen, tick=tick):
            # If a file went meanwhile, the numbers of later conversations have shifted.
            if number in wanted and has_its_files(experiment):
                yield Source(wanted[number], history, last_purge)


def _text_purges() -> QuerySet[Purge]:
    return Purge.objects.filter(kind__in=(Purge.Kind.STRING, Purge.Kind.PARTS))


def _covers(purge: Purge, subject: Subject) -> bool:
    """A sub-agent or branch that began during the purge is not in its list, but its parent is."""
    if purge.project_id not in (None, subject.experiment.project_id):
        return False
    session = subject.session
    while session and session.id not in purge.sessions:
        session = session.parent
    return not purge.sessions or session is not None


def _settled_purges(subjects: Sequence[Subject]) -> int:
    """The newest purge's id, provided that none has text left to remove from these subjects."""
    newest: int = _text_purges().aggregate(id=Max("id"))["id"] or 0
    for purge in _text_purges().filter(rows_cleared=None).exclude(status=Purge.Status.DONE):
        if any(_covers(purge, subject) for subject in subjects):
            if purge.active:
                raise LeaseLost  # back to the queue, until the scheduler calls again
            raise Refused(f"purge {purge.id} failed, and has to be finished first")
    return newest
