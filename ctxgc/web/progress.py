"""How a session's summary stands, and what is being done about it."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Max
from django.utils import timezone

from ctxgc.models import Job, Session, Summary
from ctxgc.queries.workers import worker_is_up


@dataclass(frozen=True, slots=True)
class Progress:
    newest: Summary | None
    sent: Summary | None  # the version in the payload
    job: Job | None  # the latest, if it is under way or has failed
    compression: Job | None  # likewise
    paused_until: datetime | None
    unattended: bool  # the job waits for a worker, and there is none

    @property
    def causes(self) -> set[str]:
        """Those that are shown with the jobs, and that a page need not give again."""
        return {job.error for job in (self.job, self.compression) if job}

    @property
    def retry_at(self) -> datetime | None:
        waits = self.job and self.job.status == Job.Status.QUEUED and self.job.error
        return self.job.not_before if self.job and waits else None


def _unmended(failed: Job, session: Session) -> bool:
    return failed.kind == Job.Kind.COMPRESSION or session.summary_failures > 0


def progress_of(session: Session) -> Progress:
    newest = session.jobs.values("kind").annotate(newest=Max("id")).values("newest")
    jobs = {
        job.kind: job
        for job in Job.objects.filter(id__in=newest)
        if job.active or (job.status == Job.Status.FAILED and _unmended(job, session))
    }
    run, job = session.last_run, jobs.get(Job.Kind.SUMMARY)
    paused = session.paused_until and session.paused_until > timezone.now()
    return Progress(
        newest=session.summary,
        sent=run.summary if run and run.summary_shown else None,
        job=job,
        compression=jobs.get(Job.Kind.COMPRESSION),
        paused_until=session.paused_until if paused else None,
        unattended=bool(job and job.status == Job.Status.QUEUED and not worker_is_up()),
    )
