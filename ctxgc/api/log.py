from datetime import datetime
from typing import Annotated, Any

from django.http import HttpResponse
from ninja import Router, Schema
from pydantic import BeforeValidator, Field

from ctxgc.actions.clearing import clear_log
from ctxgc.api.paging import PAGE, Cursor, Limit, in_order, newest_first
from ctxgc.api.wire import ERRORS, Number, Request, about, one_of, respond, to_read, to_write
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Kind, State
from ctxgc.models import Run, Token
from ctxgc.queries.access import visible_sessions
from ctxgc.queries.runs import get_run, records_of
from ctxgc.queries.search import MOST_RESULTS, TOP_K, search

TopK = Annotated[int, Field(ge=1), BeforeValidator(lambda given: TOP_K if given == "" else given)]

router = Router(tags=["Search and log"])


class Hit(Schema):
    session: str
    message_id: int | None = Field(description="Null for a match in a summary.")
    part_id: int | None
    snippet: str


class Hits(Schema):
    results: list[Hit]


class RunOut(Schema):
    session: str = Field(validation_alias="session_id")
    number: int
    kind: str = one_of(Run.Kind)
    trigger: str = one_of(Trigger, blank=True)
    actor: str
    note: str
    time: datetime
    duration_ms: int
    tokens_before: int
    tokens_after: int
    messages_before: int
    messages_after: int
    record_count: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    settings_changed: dict[str, list[Any]] = Field(description="Each as [before, after].")


class Runs(Schema):
    runs: list[RunOut]
    next: str | None


class RecordOut(Schema):
    message_id: int = Field(validation_alias="message_number")
    part_id: int = Field(validation_alias="part_number")
    kind: Kind
    state: State = Field(validation_alias="new_state")
    fate: Fate = Field(validation_alias="new_fate")
    reason: str = Field(validation_alias="new_reason")
    reclaimed: int


class Records(Schema):
    records: list[RecordOut]
    next: str | None


class Cleared(Schema):
    record_count: int


@router.get("/search", response={200: Hits, **ERRORS})
def find(request: Request, q: str, session: str = "", top_k: TopK = TOP_K) -> HttpResponse:
    """Searches all history and summaries. The best match comes first."""
    visible = visible_sessions(request.auth) if request.auth.role == Token.Role.AGENT else None
    within = to_read(request, session) if session else visible
    with about("q"):
        return respond(search(q, within, top_k=min(top_k, MOST_RESULTS)).as_json())


@router.get("/log", response={200: Runs, **ERRORS})
def log(
    request: Request, session: str = "", before: Cursor = 0, limit: Limit = PAGE
) -> dict[str, object]:
    """Runs, newest first. `before` is a cursor that `next` gives."""
    sessions = [to_read(request, session)] if session else visible_sessions(request.auth)
    runs = Run.objects.filter(session__in=sessions, **_visible_run_filter(request))
    page, next_page = newest_first(request, runs, before, limit)
    return {"runs": page, "next": next_page}


@router.get("/sessions/{id}/runs/{number}/records", response={200: Records, **ERRORS})
def records(
    request: Request, id: str, number: int, after: Number = 0, limit: Limit = PAGE
) -> dict[str, object]:
    """What a run did to each part. `after` is a part's id."""
    run = get_run(to_read(request, id), number)
    shown = {f"run__{name}": value for name, value in _visible_run_filter(request).items()}
    rows = records_of(run).filter(**shown)
    page, next_page = in_order(request, rows, after, limit, "part_number")
    return {"records": page, "next": next_page}


@router.delete("/sessions/{id}/log", response={200: Cleared, **ERRORS})
def clear(request: Request, id: str) -> Cleared:
    """Hides the records; an agent's token hides them only from agents. Undo still works."""
    return Cleared(record_count=clear_log(*to_write(request, id)).record_count)


def _visible_run_filter(request: Request) -> dict[str, object]:
    is_agent = request.auth.role == Token.Role.AGENT
    return {"hidden_from_agent": False} if is_agent else {"clearing": None}
