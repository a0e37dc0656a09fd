from typing import Any

from ninja import Router, Schema
from pydantic import Field

from ctxgc.agent.tools import run_tool
from ctxgc.api.wire import ERRORS, Body, Request, to_read
from ctxgc.engine import briefing
from ctxgc.engine.values import Dialect
from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.llm.tools import TOOLS, read_call
from ctxgc.queries.access import check_may_write, session_named
from ctxgc.queries.heap import policy_of

router = Router(tags=["Agent tools"])


class Definitions(Schema):
    tools: list[dict[str, Any]]


class Call(Body):
    name: str
    arguments: dict[str, Any] | str = Field(
        default_factory=dict, description="An object, or its JSON text."
    )


class Result(Schema):
    content: str
    is_error: bool


class Instructions(Schema):
    text: str


@router.get("/tools", response={200: Definitions, **ERRORS})
def definitions(request: Request, format: Dialect = Dialect.OPENAI) -> Definitions:
    tools = [tool.definition() for tool in TOOLS.values()]
    return Definitions(tools=DIALECTS[format].render_tools(tools))


@router.post("/sessions/{id}/tools", response={200: Result, **ERRORS})
def call(request: Request, id: str, body: Call) -> Result:
    """Runs a model's tool call. A bad call returns status 200, with an error for it to read.

    Here the session may also be named by its key in the proxy.
    """
    session = session_named(request.auth, id)
    if body.name in TOOLS and TOOLS[body.name].writes:
        check_may_write(request.auth)
    try:
        content = run_tool(read_call(body.name, body.arguments), session.id, request.auth.name)
    except Refused as error:
        return Result(content=f"Error: {error}", is_error=True)
    return Result(content=content, is_error=False)


@router.get("/sessions/{id}/instructions", response={200: Instructions, **ERRORS})
def instructions(request: Request, id: str) -> Instructions:
    """For the system prompt, unless the policy's `instructions` already adds them."""
    return Instructions(text=briefing.instructions(policy_of(to_read(request, id))))
