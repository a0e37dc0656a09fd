"""The status of a session's summary and its background jobs."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Max
from django.utils import timezone

from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.models import Job, Session, Summary


@dataclass(frozen=True, slots=True)
class SummaryProgress:
    newest: Summary | None
    sent: Summary | None  # the version in the payload
    job: Job | None  # the latest summary job, if it is active or has failed
    compression: Job | None  # the same for compression turns
    paused_until: datetime | None
    unattended: bool  # the job waits for a worker, and there is none

    @property
    def causes(self) -> set[str]:
        """The errors already shown with the jobs, which the page need not repeat."""
        return {job.error for job in (self.job, self.compression) if job}

    @property
    def retry_at(self) -> datetime | None:
        job = self.job
        return job.not_before if job and job.status == Job.Status.QUEUED and job.error else None


def _still_failing(job: Job, session: Session) -> bool:
    return job.kind == Job.Kind.COMPRESSION or session.summary_failures > 0


def summary_progress(session: Session) -> SummaryProgress:
    newest = session.jobs.values("kind").annotate(newest=Max("id")).values("newest")
    jobs = {
        job.kind: job
        for job in Job.objects.filter(id__in=newest)
        if job.active or (job.status == Job.Status.FAILED and _still_failing(job, session))
    }
    run, job = session.last_run, jobs.get(Job.Kind.SUMMARY)
    paused = session.paused_until and session.paused_until > timezone.now()
    return SummaryProgress(
        newest=session.summary,
        sent=run.summary if run and run.summary_shown else None,
        job=job,
        compression=jobs.get(Job.Kind.COMPRESSION),
        paused_until=session.paused_until if paused else None,
        unattended=bool(job and job.status == Job.Status.QUEUED and not worker_is_up()),
    )
