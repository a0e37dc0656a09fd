from datetime import datetime

from ninja import Router, Schema
from pydantic import Field

from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    Number,
    RequestBody,
    authorize_write,
    enum_field,
    errors_on_field,
    readable_session,
)
from ctxgc.api.collecting import Outcome, outcome
from ctxgc.api.paging import DEFAULT_PAGE_SIZE, Cursor, Limit, page_ascending, page_newest_first
from ctxgc.engine.triggers import Trigger
from ctxgc.errors import NotFound
from ctxgc.models import Job, Summary
from ctxgc.summaries import editing, jobs
from ctxgc.summaries.compression import request_compression

router = Router(tags=["Summaries and jobs"])


class SummaryOut(Schema):
    version: int = Field(validation_alias="number")
    text: str
    tokens: int
    source: str = enum_field(Summary.Source)
    author: str
    stale: bool
    created: datetime


class Current(Schema):
    summary: SummaryOut | None
    in_payload: bool


class Versions(Schema):
    summaries: list[SummaryOut]
    next: str | None


class Text(RequestBody):
    text: str


class Version(RequestBody):
    version: int


class Scope(RequestBody):
    message_range: tuple[int, int] | None = Field(
        default=None, description="The first and the last."
    )
    rebuild: bool = False


class JobOut(Schema):
    id: int
    kind: str = enum_field(Job.Kind)
    status: str = enum_field(Job.Status)
    trigger: str = enum_field(Trigger)
    batches_done: int
    batches: int
    attempts: int
    error: str
    created: datetime
    finished: datetime | None


class Jobs(Schema):
    jobs: list[JobOut]
    next: str | None


@router.get("/sessions/{id}/summary", response={200: Current, **ERROR_RESPONSES})
def summary(request: ApiRequest, id: str) -> dict[str, object]:
    session = readable_session(request, id)
    run = session.last_run
    shown = bool(run and run.summary_shown and run.summary_id == session.summary_id)
    return {"summary": session.summary, "in_payload": shown}


@router.put("/sessions/{id}/summary", response={200: Outcome, **ERROR_RESPONSES})
def override(request: ApiRequest, id: str, body: Text) -> dict[str, object]:
    id, actor = authorize_write(request, id)
    with errors_on_field("text"):
        return outcome(id, editing.override(id, body.text, actor))


@router.delete("/sessions/{id}/summary", response={200: Outcome, **ERROR_RESPONSES})
def reset(request: ApiRequest, id: str) -> dict[str, object]:
    """Clears the summary, its coverage and the counters. The history stays."""
    return outcome(id, editing.reset(*authorize_write(request, id)))


@router.post("/sessions/{id}/summary/revert", response={200: Outcome, **ERROR_RESPONSES})
def revert(request: ApiRequest, id: str, body: Version) -> dict[str, object]:
    id, actor = authorize_write(request, id)
    with errors_on_field("version"):
        return outcome(id, editing.revert(id, body.version, actor))


@router.get("/sessions/{id}/summaries", response={200: Versions, **ERROR_RESPONSES})
def summaries(
    request: ApiRequest, id: str, after: Number = 0, limit: Limit = DEFAULT_PAGE_SIZE
) -> dict[str, object]:
    page, next_page = page_ascending(
        request, readable_session(request, id).summaries.all(), after, limit
    )
    return {"summaries": page, "next": next_page}


@router.post("/sessions/{id}/summarize", response={200: JobOut, **ERROR_RESPONSES})
def summarize(request: ApiRequest, id: str, body: Scope = Scope()) -> Job:  # noqa: B008
    """Queues a summary of all but the roots, or of a range of messages."""
    id, actor = authorize_write(request, id)
    with errors_on_field("message_range"):
        return jobs.request_summary(id, actor, messages=body.message_range, rebuild=body.rebuild)


@router.post("/sessions/{id}/compress", response={200: JobOut, **ERROR_RESPONSES})
def compress(request: ApiRequest, id: str) -> Job:
    """Queues a compression turn, in which a model decides what to pin and prune."""
    return request_compression(*authorize_write(request, id))


@router.get("/sessions/{id}/jobs", response={200: Jobs, **ERROR_RESPONSES})
def list_jobs(
    request: ApiRequest, id: str, before: Cursor = 0, limit: Limit = DEFAULT_PAGE_SIZE
) -> dict[str, object]:
    """Newest first. `before` is a cursor that `next` gives."""
    page, next_page = page_newest_first(
        request, readable_session(request, id).jobs.all(), before, limit
    )
    return {"jobs": page, "next": next_page}


@router.post("/sessions/{id}/jobs/cancel", response={200: JobOut, **ERROR_RESPONSES})
def cancel(request: ApiRequest, id: str) -> Job:
    job = jobs.cancel(*authorize_write(request, id))
    job.refresh_from_db()
    return job


@router.get("/sessions/{id}/jobs/{int:job}", response={200: JobOut, **ERROR_RESPONSES})
def read_job(request: ApiRequest, id: str, job: int) -> Job:
    if found := readable_session(request, id).jobs.filter(id=job).first():
        return found
    raise NotFound(f"the session has no job {job}")
