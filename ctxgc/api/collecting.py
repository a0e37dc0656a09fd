from typing import Annotated

from ninja import Router, Schema
from pydantic import Field

from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    RequestBody,
    authorize_write,
    errors_on_field,
    readable_session,
)
from ctxgc.api.log import RunOut
from ctxgc.engine.policy import MAX_TOKEN_SETTING
from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Fate, State
from ctxgc.errors import BadInput
from ctxgc.models import Run
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.lookups import find_parts, get_session
from ctxgc.sessions.state import pins_left, set_state
from ctxgc.sessions.undo import undo

router = Router(tags=["Collecting"])

Budget = Annotated[int, Field(ge=1, le=MAX_TOKEN_SETTING)]
Ids = Annotated[list[Annotated[int, Field(strict=True)]], Field(max_length=100_000)]


class NewState(RequestBody):
    state: State
    message_ids: Ids | None = None
    part_ids: Ids | None = None
    note: str = Field(default="", max_length=1_000)


class Collection(RequestBody):
    budget: Budget | None = Field(default=None, description="The session keeps it.")
    previewed: int | None = Field(
        default=None, description="A preview's version: 409 if the session has moved on."
    )


class Undo(RequestBody):
    run: int | None = Field(default=None, description="409 unless this is the newest.")


class Outcome(Schema):
    run: RunOut | None = Field(description="Null if nothing changed.")
    tokens: int
    health: Health


class StateOutcome(Outcome):
    pins_left: int = Field(description="Pinned parts that a prune of several messages left alone.")


class Change(Schema):
    message_id: int
    part_id: int
    fate: Fate
    reason: str
    reclaimed: int


class Preview(Schema):
    version: int
    tokens_before: int
    tokens_after: int
    changes: list[Change]


def outcome(id: str, run: Run | None) -> dict[str, object]:
    session = get_session(id)
    return {"run": run, "tokens": session.payload_tokens, "health": session.health}


@router.post("/sessions/{id}/state", response={200: StateOutcome, **ERROR_RESPONSES})
def state(request: ApiRequest, id: str, body: NewState) -> dict[str, object]:
    """If any id is unknown, nothing changes. An agent's token can't undo an operator's choice."""
    id, actor = authorize_write(request, id)
    messages, parts = body.message_ids or [], body.part_ids or []
    if not (messages or parts):
        raise BadInput("name at least one message or part", "message_ids")
    with errors_on_field("message_ids"):
        find_parts(session := get_session(id), message_ids=messages)
    with errors_on_field("part_ids"):
        find_parts(session, part_ids=parts)
    run = set_state(id, body.state, actor, message_ids=messages, part_ids=parts, note=body.note)
    return outcome(id, run) | {"pins_left": pins_left(id, body.state, messages, parts)}


@router.get("/sessions/{id}/preview", response={200: Preview, **ERROR_RESPONSES})
def preview_collection(request: ApiRequest, id: str, budget: Budget | None = None) -> Preview:
    plan, version = plan_collection(readable_session(request, id).id, budget)
    changes = [
        Change(
            message_id=c.message,
            part_id=c.after.id,
            fate=c.after.fate,
            reason=c.after.placement.reason,
            reclaimed=c.reclaimed,
        )
        for c in plan.changes
    ]
    return Preview(
        version=version,
        tokens_before=plan.before.tokens,
        tokens_after=plan.after.tokens,
        changes=changes,
    )


@router.post("/sessions/{id}/collect", response={200: Outcome, **ERROR_RESPONSES})
def collect_now(request: ApiRequest, id: str, body: Collection = Collection()) -> dict[str, object]:  # noqa: B008
    run = collect(*authorize_write(request, id), budget=body.budget, previewed=body.previewed)
    return outcome(id, run)


@router.post("/sessions/{id}/undo", response={200: Outcome, **ERROR_RESPONSES})
def undo_run(request: ApiRequest, id: str, body: Undo = Undo()) -> dict[str, object]:  # noqa: B008
    return outcome(id, undo(*authorize_write(request, id), expected=body.run))
