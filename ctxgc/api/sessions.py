from datetime import datetime
from typing import Annotated, Any

from ninja import Router, Schema
from pydantic import Field

from ctxgc.actions.actor import Actor
from ctxgc.actions.sessions import Setup, configure, create_session
from ctxgc.actions.subagents import create_subagent
from ctxgc.api.paging import PAGE, Limit, page_of
from ctxgc.api.wire import ERRORS, Body, Request, about, one_of, to_read, to_write
from ctxgc.engine.policy import MOST_TOKENS
from ctxgc.engine.pressure import Health
from ctxgc.formats.envelope import read_tools
from ctxgc.formats.jsontext import sendable
from ctxgc.models import Session
from ctxgc.queries.access import check_may_write, visible_sessions
from ctxgc.queries.heap import limits_of
from ctxgc.queries.lookups import get_policy, get_session

router = Router(tags=["Sessions"])

ShortText = Annotated[str, Field(max_length=200)]


class Settings(Body):
    title: Annotated[str, Field(max_length=1_000)] | None = None
    policy: ShortText | None = None
    budget: Annotated[int, Field(ge=1, le=MOST_TOKENS, strict=True)] | None = None
    model: ShortText | None = None
    tools: list[Any] | None = Field(
        default=None,
        description="Declarations in either format. They count against the budget.",
    )
    overrides: dict[str, Any] | None = Field(default=None, description="Single policy settings.")

    def setup(self) -> Setup:
        if self.policy is not None:
            with about("policy"):
                get_policy(self.policy)
        with about("tools"):
            tools = None if self.tools is None else read_tools(sendable(self.tools))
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
    relation: str = one_of(Session.Relation, blank=True)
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


@router.post("/sessions", response={200: SessionOut, **ERRORS})
def create(request: Request, body: NewSession = NewSession()) -> SessionOut:  # noqa: B008
    check_may_write(request.auth)
    setup = body.setup()
    if body.parent is None:
        with about("overrides"):
            return _serialize(create_session(request.auth, setup))
    with about("parent"):
        parent = to_read(request, body.parent)
    with about("overrides"):
        return _serialize(create_subagent(parent.id, request.auth, Actor.of(request.auth), setup))


@router.get("/sessions", response={200: Sessions, **ERRORS})
def list_sessions(
    request: Request, parent: str | None = None, before: str | None = None, limit: Limit = PAGE
) -> Sessions:
    """Newest first. `before` is a cursor that `next` gives."""
    rows = visible_sessions(request.auth).select_related("policy", "last_run")
    if parent is not None:
        rows = rows.filter(parent=to_read(request, parent))
    if before is not None:
        last = to_read(request, before)
        rows = rows.filter(created__lte=last.created).exclude(created=last.created, id__gte=last.id)
    rows = rows.defer("envelope", "tools").order_by("-created", "-id")
    page, next_page = page_of(request, rows, limit, lambda last: {"before": last.id})
    return Sessions(sessions=[_serialize(session) for session in page], next=next_page)


@router.get("/sessions/{id}", response={200: SessionOut, **ERRORS})
def read(request: Request, id: str) -> SessionOut:
    return _serialize(to_read(request, id))


@router.patch("/sessions/{id}", response={200: SessionOut, **ERRORS})
def change(request: Request, id: str, body: Settings) -> SessionOut:
    """Changes the settings that are given, and collects if that is then due."""
    id, actor = to_write(request, id)
    setup = body.setup()
    with about("overrides"):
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
