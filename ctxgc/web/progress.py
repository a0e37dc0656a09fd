"""How a session's summary stands, and what is being done about it."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from ctxgc.models import Job, Session, Summary
from ctxgc.queries.workers import worker_is_up


@dataclass(frozen=True, slots=True)
class Progress:
    newest: Summary | None
    sent: Summary | None  # the version in the payload
    job: Job | None  # the latest, if it is under way or has failed
    paused_until: datetime | None
    unattended: bool  # the job waits for a worker, and there is none

    @property
    def retry_at(self) -> datetime | None:
        waits = self.job and self.job.status == Job.Status.QUEUED and self.job.error
        return self.job.not_before if self.job and waits else None


def progress_of(session: Session) -> Progress:
    run, job = session.last_run, session.jobs.order_by("-id").first()
    paused = session.paused_until and session.paused_until > timezone.now()
    failing = job and job.status == Job.Status.FAILED and session.summary_failures
    return Progress(
        newest=session.summary,
        sent=run.summary if run and run.summary_shown else None,
        job=job if job and (job.active or failing) else None,
        paused_until=session.paused_until if paused else None,
        unattended=bool(job and job.status == Job.Status.QUEUED and not worker_is_up()),
    )
