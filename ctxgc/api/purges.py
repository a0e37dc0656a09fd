from datetime import datetime
from typing import Literal

from django.http import HttpResponse
from ninja import Router, Schema
from pydantic import Field

from ctxgc.accounts.access import (
    authorize,
    check_may_purge,
    get_session_for_token,
    sees_every_project,
    visible,
)
from ctxgc.api.base import (
    ERROR_RESPONSES,
    ApiRequest,
    Number,
    RequestBody,
    enum_field,
    errors_on_field,
    json_response,
)
from ctxgc.api.paging import DEFAULT_PAGE_SIZE, Cursor, Limit, page_newest_first
from ctxgc.errors import BadInput, Forbidden
from ctxgc.models import Job, Purge, Token
from ctxgc.purge import preview, requests
from ctxgc.purge.work import REQUEST_SECONDS, run_purge
from ctxgc.sessions.actor import Actor

router = Router(tags=["Purging"])

PREVIEW_SECONDS = 20


class Asked(RequestBody):
    kind: Literal["string", "parts", "sessions"]
    session: str | None = Field(
        None, description="Without it, a string is purged in all that the token sees."
    )
    string: str | None = None
    message_ids: list[Number] = []
    part_ids: list[Number] = []
    with_children: bool = Field(False, description="A session's branches and sub-agents too.")
    note: str = Field("", max_length=requests.MAX_NOTE_CHARS)


class Entry(Schema):
    id: int
    kind: str = enum_field(Purge.Kind)
    status: str = enum_field(Job.Status)
    actor: str
    note: str
    created: datetime
    rows_cleared: datetime | None = Field(description="Since when it needs only a rewrite.")
    finished: datetime | None
    lifted: datetime | None
    sessions: list[str]
    part_ids: list[int] = Field(validation_alias="parts")
    session_count: int
    places: dict[str, int]
    remains: str
    error: str


class Entries(Schema):
    purges: list[Entry]
    next: str | None


class Reached(Schema):
    id: str
    places: dict[str, int]
    pins: int


class Previewed(Schema):
    sessions: list[Reached]
    places: dict[str, int]
    unsearched: int = Field(description="Sessions that there was no time to search.")


@router.post("/purges", response={200: Entry, **ERROR_RESPONSES})
def purge(request: ApiRequest, body: Asked) -> Purge:
    """Destroys for good. A purge that takes over a few seconds goes on in the background."""
    id, actor = _validate(request, body), Actor.of(request.auth)
    if body.kind == "string":
        with errors_on_field("string"):
            created = requests.purge_string(
                body.string or "", id, actor, body.note, project=_reach(request)
            )
    elif body.kind == "parts":
        with errors_on_field("part_ids" if body.part_ids else "message_ids"):
            created = requests.purge_parts(
                id, actor, message_ids=body.message_ids, part_ids=body.part_ids, note=body.note
            )
    else:
        created = requests.purge_sessions(
            [id], actor, with_children=body.with_children, note=body.note
        )
    return run_purge(created, seconds=REQUEST_SECONDS, string=(body.string or "").strip())


@router.post("/purges/preview", response={200: Previewed, **ERROR_RESPONSES})
def preview_purge(request: ApiRequest, body: Asked) -> HttpResponse:
    """What the same body would purge. It changes nothing."""
    id = _validate(request, body)
    if body.kind == "string":
        with errors_on_field("string"):
            found = preview.preview_string(
                body.string or "", id, PREVIEW_SECONDS, project=_reach(request)
            )
    elif body.kind == "parts":
        session = get_session_for_token(request.auth, id)
        with errors_on_field("part_ids" if body.part_ids else "message_ids"):
            parts = preview.parts_to_purge(session, body.message_ids, body.part_ids)
        found = preview.preview_parts(session, parts)
    else:
        found = preview.preview_sessions([id])
    sessions = [{"id": r.id, "places": r.places, "pins": r.pins} for r in found.sessions]
    return json_response(
        {"sessions": sessions, "places": found.places, "unsearched": found.unsearched}
    )


@router.get("/purges", response={200: Entries, **ERROR_RESPONSES})
def purges(
    request: ApiRequest, before: Cursor = 0, limit: Limit = DEFAULT_PAGE_SIZE
) -> dict[str, object]:
    """The audit entries, newest first. `before` is a cursor that `next` gives."""
    _check_may_read(request)
    page, next_page = page_newest_first(request, visible(request.auth, Purge), before, limit)
    return {"purges": page, "next": next_page}


@router.get("/purges/{number}", response={200: Entry, **ERROR_RESPONSES})
def entry(request: ApiRequest, number: int) -> Purge:
    _check_may_read(request)
    return authorize(request.auth, Purge, number)


def _check_may_read(request: ApiRequest) -> None:
    if request.auth.role == Token.Role.AGENT:
        raise Forbidden("an agent's token can't read the purges")


def _reach(request: ApiRequest) -> str | None:
    """The project to which "everywhere" is limited. None if there is no other."""
    return None if sees_every_project(request.auth) else request.auth.project_id


def _validate(request: ApiRequest, body: Asked) -> str:
    """Check permission and reject unused fields. Return the session's id, or "" for all."""
    check_may_purge(request.auth, everywhere=body.kind == "string" and body.session is None)
    for name, kind in (
        ("string", "string"),
        ("message_ids", "parts"),
        ("part_ids", "parts"),
        ("with_children", "sessions"),
    ):
        if getattr(body, name) and body.kind != kind:
            raise BadInput(f'goes with the kind "{kind}"', name)
    if body.session is None and body.kind == "string":
        return ""
    with errors_on_field("session"):
        return get_session_for_token(request.auth, body.session or "").id
