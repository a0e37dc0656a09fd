from datetime import datetime
from typing import Annotated, Any

from django.http import HttpResponse
from ninja import Router, Schema
from pydantic import BeforeValidator, Field

from ctxgc.accounts.access import session_scope, visible
from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    Number,
    authorize_write,
    enum_field,
    errors_on_field,
    json_response,
    readable_session,
)
from ctxgc.api.paging import DEFAULT_PAGE_SIZE, Cursor, Limit, page_ascending, page_newest_first
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Kind, State
from ctxgc.models import Run, Session, Token
from ctxgc.search import DEFAULT_TOP_K, MAX_RESULTS, SearchFilters, search
from ctxgc.sessions.log import clear_log, get_run, records_of

TopK = Annotated[
    int, Field(ge=1), BeforeValidator(lambda given: DEFAULT_TOP_K if given == "" else given)
]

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
    kind: str = enum_field(Run.Kind)
    trigger: str = enum_field(Trigger, blank=True)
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


@router.get("/search", response={200: Hits, **ERROR_RESPONSES})
def find(
    request: ApiRequest, q: str, session: str = "", top_k: TopK = DEFAULT_TOP_K
) -> HttpResponse:
    """Searches all history and summaries. The best match comes first."""
    within = readable_session(request, session) if session else session_scope(request.auth)
    filters = SearchFilters(replaced=request.auth.role != Token.Role.AGENT)
    with errors_on_field("q"):
        return json_response(search(q, within, filters, top_k=min(top_k, MAX_RESULTS)).as_json())


@router.get("/log", response={200: Runs, **ERROR_RESPONSES})
def log(
    request: ApiRequest, session: str = "", before: Cursor = 0, limit: Limit = DEFAULT_PAGE_SIZE
) -> dict[str, object]:
    """Runs, newest first. `before` is a cursor that `next` gives."""
    sessions = [readable_session(request, session)] if session else visible(request.auth, Session)
    runs = Run.objects.filter(session__in=sessions, **_visible_run_filter(request))
    page, next_page = page_newest_first(request, runs, before, limit)
    return {"runs": page, "next": next_page}


@router.get("/sessions/{id}/runs/{number}/records", response={200: Records, **ERROR_RESPONSES})
def records(
    request: ApiRequest, id: str, number: int, after: Number = 0, limit: Limit = DEFAULT_PAGE_SIZE
) -> dict[str, object]:
    """What a run did to each part. `after` is a part's id."""
    run = get_run(readable_session(request, id), number)
    shown = {f"run__{name}": value for name, value in _visible_run_filter(request).items()}
    rows = records_of(run).filter(**shown)
    page, next_page = page_ascending(request, rows, after, limit, "part_number")
    return {"records": page, "next": next_page}


@router.delete("/sessions/{id}/log", response={200: Cleared, **ERROR_RESPONSES})
def clear(request: ApiRequest, id: str) -> Cleared:
    """Hides the records; an agent's token hides them only from agents. Undo still works."""
    return Cleared(record_count=clear_log(*authorize_write(request, id)).record_count)


def _visible_run_filter(request: ApiRequest) -> dict[str, object]:
    is_agent = request.auth.role == Token.Role.AGENT
    return {"hidden_from_agent": False} if is_agent else {"clearing": None}
