from datetime import datetime
from typing import Annotated, Any

from ninja import Router, Schema
from pydantic import Field

from ctxgc.accounts.access import check_may_write, visible
from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    RequestBody,
    authorize_write,
    enum_field,
    errors_on_field,
    readable_session,
)
from ctxgc.api.paging import DEFAULT_PAGE_SIZE, Limit, cursor_page
from ctxgc.engine.policy import MAX_TOKEN_SETTING
from ctxgc.engine.pressure import Health
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.request_fields import read_tools
from ctxgc.models import Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import limits_of
from ctxgc.sessions.lookups import get_policy, get_session
from ctxgc.sessions.setup import Setup, configure, create_session
from ctxgc.summaries.subagents import create_subagent

router = Router(tags=["Sessions"])

ShortText = Annotated[str, Field(max_length=200)]


class Settings(RequestBody):
    title: Annotated[str, Field(max_length=1_000)] | None = None
    policy: ShortText | None = None
    budget: Annotated[int, Field(ge=1, le=MAX_TOKEN_SETTING, strict=True)] | None = None
    model: ShortText | None = None
    tools: list[Any] | None = Field(
        default=None,
        description="Declarations in either format. They count against the budget.",
    )
    overrides: dict[str, Any] | None = Field(default=None, description="Single policy settings.")

    def setup(self) -> Setup:
        if self.policy is not None:
            with errors_on_field("policy"):
                get_policy(self.policy)
        with errors_on_field("tools"):
            tools = None if self.tools is None else read_tools(sanitize_json(self.tools))
        # A budget that is given as null goes back to the model's window.
        budget = (self.budget or 0) if "budget" in self.model_fields_set else None
        return Setup(self.title, self.policy, self.overrides, budget, self.model, tools)


class NewSession(Settings):
    parent: ShortText | None = Field(
        default=None,
        description="Makes it a sub-agent, with this session's summarized history.",
    )


class SessionOut(Schema):
    id: str
    title: str
    key: str
    model: str
    policy: str
    overrides: dict[str, Any]
    parent: str | None
    relation: str = enum_field(Session.Relation, blank=True)
    window: int
    budget: int
    tokens: int = Field(description="Of the next payload.")
    estimated: bool
    health: Health
    message_count: int
    messages_since_summary: int
    history_tokens: int
    run_count: int
    created: datetime
    updated: datetime


class Sessions(Schema):
    sessions: list[SessionOut]
    next: str | None


@router.post("/sessions", response={200: SessionOut, **ERROR_RESPONSES})
def create(request: ApiRequest, body: NewSession = NewSession()) -> SessionOut:  # noqa: B008
    check_may_write(request.auth)
    setup = body.setup()
    if body.parent is None:
        with errors_on_field("overrides"):
            return _serialize(create_session(request.auth, setup))
    with errors_on_field("parent"):
        parent = readable_session(request, body.parent)
    with errors_on_field("overrides"):
        return _serialize(create_subagent(parent.id, request.auth, Actor.of(request.auth), setup))


@router.get("/sessions", response={200: Sessions, **ERROR_RESPONSES})
def list_sessions(
    request: ApiRequest,
    parent: str | None = None,
    before: str | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> Sessions:
    """Newest first. `before` is a cursor that `next` gives."""
    rows = visible(request.auth, Session).select_related("policy", "last_run")
    if parent is not None:
        rows = rows.filter(parent=readable_session(request, parent))
    if before is not None:
        last = readable_session(request, before)
        rows = rows.filter(created__lte=last.created).exclude(created=last.created, id__gte=last.id)
    rows = rows.defer("envelope", "tools").order_by("-created", "-id")
    page, next_page = cursor_page(request, rows, limit, lambda last: {"before": last.id})
    return Sessions(sessions=[_serialize(session) for session in page], next=next_page)


@router.get("/sessions/{id}", response={200: SessionOut, **ERROR_RESPONSES})
def read(request: ApiRequest, id: str) -> SessionOut:
    return _serialize(readable_session(request, id))


@router.patch("/sessions/{id}", response={200: SessionOut, **ERROR_RESPONSES})
def change(request: ApiRequest, id: str, body: Settings) -> SessionOut:
    """Changes the settings that are given, and collects if that is then due."""
    id, actor = authorize_write(request, id)
    setup = body.setup()
    with errors_on_field("overrides"):
        configure(id, setup, actor)
    return _serialize(get_session(id))


def _serialize(session: Session) -> SessionOut:
    limits = limits_of(session)
    counted_from = session.last_run.counted_from if session.last_run else 0
    return SessionOut(
        id=session.id,
        title=session.title,
        key=session.key,
        model=session.model,
        policy=session.policy.name,
        overrides=session.overrides,
        parent=session.parent_id,
        relation=session.relation,
        window=limits.window,
        budget=limits.budget,
        tokens=session.payload_tokens,
        estimated=not session.exact,
        health=Health(session.health),
        message_count=session.message_count,
        messages_since_summary=session.message_count - counted_from,
        history_tokens=session.history_tokens,
        run_count=session.run_count,
        created=session.created,
        updated=session.updated,
    )
