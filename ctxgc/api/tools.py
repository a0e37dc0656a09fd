from typing import Any

from ninja import Router, Schema
from pydantic import Field

from ctxgc.accounts.access import check_may_write, get_session_by_key_or_id
from ctxgc.agent.tools import run_tool
from ctxgc.api.base import ERROR_RESPONSES, ApiRequest, RequestBody, readable_session
from ctxgc.engine.layout import context_metadata
from ctxgc.engine.values import Dialect
from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.llm.tools import TOOLS, parse_tool_call
from ctxgc.sessions.heap import policy_of

router = Router(tags=["Agent tools"])


class Definitions(Schema):
    tools: list[dict[str, Any]]


class Call(RequestBody):
    name: str
    arguments: dict[str, Any] | str = Field(
        default_factory=dict, description="An object, or its JSON text."
    )


class Result(Schema):
    content: str
    is_error: bool


class Instructions(Schema):
    text: str


@router.get("/tools", response={200: Definitions, **ERROR_RESPONSES})
def definitions(request: ApiRequest, format: Dialect = Dialect.OPENAI) -> Definitions:
    tools = [tool.definition() for tool in TOOLS.values()]
    return Definitions(tools=DIALECTS[format].render_tools(tools))


@router.post("/sessions/{id}/tools", response={200: Result, **ERROR_RESPONSES})
def call(request: ApiRequest, id: str, body: Call) -> Result:
    """Runs a model's tool call. A bad call returns status 200, with an error for it to read.

    Here the session may also be named by its key in the proxy.
    """
    session = get_session_by_key_or_id(request.auth, id)
    if body.name in TOOLS and TOOLS[body.name].writes:
        check_may_write(request.auth)
    try:
        content = run_tool(
            parse_tool_call(body.name, body.arguments), session.id, request.auth.name
        )
    except Refused as error:
        return Result(content=f"Error: {error}", is_error=True)
    return Result(content=content, is_error=False)


@router.get("/sessions/{id}/instructions", response={200: Instructions, **ERROR_RESPONSES})
def instructions(request: ApiRequest, id: str) -> Instructions:
    """For the system prompt, unless the policy's `instructions` already adds them."""
    return Instructions(
        text=context_metadata.instructions_text(policy_of(readable_session(request, id)))
    )
