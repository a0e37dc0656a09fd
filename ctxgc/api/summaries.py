from datetime import datetime

from ninja import Router, Schema
from pydantic import Field

from ctxgc.actions.summarizing import jobs, versions
from ctxgc.actions.summarizing.compression import request_compression
from ctxgc.api.collecting import Outcome, outcome
from ctxgc.api.paging import PAGE, Cursor, Limit, in_order, newest_first
from ctxgc.api.wire import ERRORS, Body, Number, Request, about, one_of, to_read, to_write
from ctxgc.engine.triggers import Trigger
from ctxgc.errors import NotFound
from ctxgc.models import Job, Summary

router = Router(tags=["Summaries and jobs"])


class SummaryOut(Schema):
    version: int = Field(validation_alias="number")
    text: str
    tokens: int
    source: str = one_of(Summary.Source)
    author: str
    stale: bool
    created: datetime


class Current(Schema):
    summary: SummaryOut | None
    in_payload: bool


class Versions(Schema):
    summaries: list[SummaryOut]
    next: str | None


class Text(Body):
    text: str


class Version(Body):
    version: int


class Scope(Body):
    message_range: tuple[int, int] | None = Field(
        default=None, description="The first and the last."
    )
    rebuild: bool = False


class JobOut(Schema):
    id: int
    kind: str = one_of(Job.Kind)
    status: str = one_of(Job.Status)
    trigger: str = one_of(Trigger)
    batches_done: int
    batches: int
    attempts: int
    error: str
    created: datetime
    finished: datetime | None


class Jobs(Schema):
    jobs: list[JobOut]
    next: str | None


@router.get("/sessions/{id}/summary", response={200: Current, **ERRORS})
def summary(request: Request, id: str) -> dict[str, object]:
    session = to_read(request, id)
    run = session.last_run
    shown = bool(run and run.summary_shown and run.summary_id == session.summary_id)
    return {"summary": session.summary, "in_payload": shown}


@router.put("/sessions/{id}/summary", response={200: Outcome, **ERRORS})
def override(request: Request, id: str, body: Text) -> dict[str, object]:
    id, actor = to_write(request, id)
    with about("text"):
        return outcome(id, versions.override(id, body.text, actor))


@router.delete("/sessions/{id}/summary", response={200: Outcome, **ERRORS})
def reset(request: Request, id: str) -> dict[str, object]:
    """Clears the summary, its coverage and the counters. The history stays."""
    return outcome(id, versions.reset(*to_write(request, id)))


@router.post("/sessions/{id}/summary/revert", response={200: Outcome, **ERRORS})
def revert(request: Request, id: str, body: Version) -> dict[str, object]:
    id, actor = to_write(request, id)
    with about("version"):
        return outcome(id, versions.revert(id, body.version, actor))


@router.get("/sessions/{id}/summaries", response={200: Versions, **ERRORS})
def summaries(
    request: Request, id: str, after: Number = 0, limit: Limit = PAGE
) -> dict[str, object]:
    page, next_page = in_order(request, to_read(request, id).summaries.all(), after, limit)
    return {"summaries": page, "next": next_page}


@router.post("/sessions/{id}/summarize", response={200: JobOut, **ERRORS})
def summarize(request: Request, id: str, body: Scope = Scope()) -> Job:  # noqa: B008
    """Queues a summary of all but the roots, or of a range of messages."""
    id, actor = to_write(request, id)
    with about("message_range"):
        return jobs.request_summary(id, actor, messages=body.message_range, rebuild=body.rebuild)


@router.post("/sessions/{id}/compress", response={200: JobOut, **ERRORS})
def compress(request: Request, id: str) -> Job:
    """Queues a compression turn, in which a model decides what to pin and prune."""
    return request_compression(*to_write(request, id))


@router.get("/sessions/{id}/jobs", response={200: Jobs, **ERRORS})
def list_jobs(
    request: Request, id: str, before: Cursor = 0, limit: Limit = PAGE
) -> dict[str, object]:
    """Newest first. `before` is a cursor that `next` gives."""
    page, next_page = newest_first(request, to_read(request, id).jobs.all(), before, limit)
    return {"jobs": page, "next": next_page}


@router.post("/sessions/{id}/jobs/cancel", response={200: JobOut, **ERRORS})
def cancel(request: Request, id: str) -> Job:
    job = jobs.cancel(*to_write(request, id))
    job.refresh_from_db()
    return job


@router.get("/sessions/{id}/jobs/{int:job}", response={200: JobOut, **ERRORS})
def read_job(request: Request, id: str, job: int) -> Job:
    if found := to_read(request, id).jobs.filter(id=job).first():
        return found
    raise NotFound(f"the session has no job {job}")
