from typing import Annotated, Any

from django.db.models import F
from django.http import HttpResponse
from ninja import Header, Router, Schema
from pydantic import Field

from ctxgc.accounts.access import check_access
from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    Number,
    RequestBody,
    authorize_write,
    errors_on_field,
    json_response,
    readable_session,
)
from ctxgc.api.paging import DEFAULT_PAGE_SIZE, Limit, next_url, page_ascending
from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Dialect, Fate, Kind, Reason, Role, State
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.limits import MAX_APPENDED_MESSAGES, check_messages
from ctxgc.formats.messages import read_messages
from ctxgc.formats.render import render_history
from ctxgc.models import Token
from ctxgc.sessions.append import LONG_CHARS, append
from ctxgc.sessions.history import read_history
from ctxgc.sessions.payload import next_payload
from ctxgc.threads import long_work

router = Router(tags=["History and payload"])


class NewMessages(RequestBody):
    messages: list[Any] = Field(min_length=1, json_schema_extra={"maxItems": MAX_APPENDED_MESSAGES})
    format: Dialect = Dialect.OPENAI
    system: str | list[Any] | None = Field(
        default=None, description="Appended first, as a system message."
    )


class Ids(Schema):
    ids: list[int]


class Messages(Schema):
    """The format `responses` has `input` and `instructions`, in place of the other two."""

    messages: list[dict[str, Any]] | None = None
    system: str | list[Any] | None = None
    input: list[dict[str, Any]] | None = None
    instructions: str | None = None


class History(Messages):
    next: str | None


class Payload(Messages):
    tools: list[Any] | None = None
    tokens: int
    budget: int
    estimated: bool
    health: Health
    unbound_thinking: bool = Field(
        description="Send it with prefix_mismatch_behavior set to drop_block."
    )


class PartOut(Schema):
    id: int = Field(validation_alias="number")
    message_id: int = Field(validation_alias="message_number")
    role: Role
    kind: Kind
    tokens: int
    state: State
    state_by: str
    fate: Fate
    reason: str
    run: int | None = Field(validation_alias="fate_run")
    hint: str


class Parts(Schema):
    parts: list[PartOut]
    next: str | None


@router.post("/sessions/{id}/messages", response={200: Ids, **ERROR_RESPONSES})
def append_messages(
    request: ApiRequest,
    id: str,
    body: NewMessages,
    key: Annotated[str, Field(max_length=1_000)] = Header("", alias="Idempotency-Key"),  # type: ignore[type-arg]
) -> Ids:
    """Stores all the messages or none. Repeating an Idempotency-Key stores nothing more."""
    id, _ = authorize_write(request, id)
    instructions = [{"role": "system", "content": body.system}] if body.system else []
    for batch in (instructions, body.messages):
        check_messages(batch, MAX_APPENDED_MESSAGES, len(request.body))
    with errors_on_field("system"):
        system = read_messages(instructions, body.format)
    with errors_on_field("messages"), long_work(len(request.body) > LONG_CHARS):
        messages = read_messages(body.messages, body.format)
    return Ids(ids=append(id, [*system, *messages], key))


@router.get("/sessions/{id}/context", response={200: Payload, **ERROR_RESPONSES})
def context(request: ApiRequest, id: str, format: Dialect = Dialect.OPENAI) -> HttpResponse:
    """The next payload. Reading it changes nothing."""
    check_access(request.auth, id)
    current = next_payload(id)
    metadata = {
        "tokens": current.payload.tokens,
        "budget": current.heap.limits.budget,
        "estimated": not current.session.exact,
        "health": current.session.health,
        "unbound_thinking": current.payload.unbound and DIALECTS[format].BINDS_REASONING,
    }
    return json_response(current.render(format) | metadata)


@router.get("/sessions/{id}/history", response={200: History, **ERROR_RESPONSES})
def history(
    request: ApiRequest,
    id: str,
    format: Dialect = Dialect.OPENAI,
    after: Number = 0,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> HttpResponse:
    """The messages after the one with this id, as they were appended."""
    session, last = readable_session(request, id), after + limit
    page = read_history(session, ids=range(after + 1, last + 1))
    next_page = next_url(request, after=last) if last < session.message_count else None
    return json_response(render_history(page, {}, format, format) | {"next": next_page})


@router.get("/sessions/{id}/parts", response={200: Parts, **ERROR_RESPONSES})
def parts(
    request: ApiRequest,
    id: str,
    state: State | None = None,
    fate: Fate | None = None,
    after: Number = 0,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> dict[str, object]:
    """Each part's state and fate. An agent does not get those that its client has replaced."""
    chosen = {name: value for name, value in (("state", state), ("fate", fate)) if value}
    parts = readable_session(request, id).parts.filter(**chosen)
    if state is State.PINNED or request.auth.role == Token.Role.AGENT:
        parts = parts.exclude(reason=Reason.REPLACED)
    rows = parts.annotate(message_number=F("message__number"), role=F("message__role"))
    page, next_page = page_ascending(
        request, rows.defer("text", "body", "stub", "fields"), after, limit
    )
    return {"parts": page, "next": next_page}
