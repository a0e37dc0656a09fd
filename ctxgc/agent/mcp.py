"""The tools over MCP, on HTTP and on standard input."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from ctxgc.accounts.access import check_may_write, get_session_by_key_or_id
from ctxgc.agent.tools import run_tool
from ctxgc.errors import BadInput, Refused
from ctxgc.llm.tools import TOOLS, Tool, parse_tool_call
from ctxgc.models import Token
from ctxgc.threads import in_thread

Context = ServerRequestContext[Any, Any]
# Maps a request and a tool to (session id, agent name).
SessionResolver = Callable[[Context, Tool], tuple[str, str]]


def _make_server(resolve: SessionResolver) -> Server[Any]:
    async def list_tools(context: Context, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in TOOLS.values()])

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        def call() -> str:
            tool = parse_tool_call(params.name, params.arguments)
            return run_tool(tool, *resolve(context, tool))

        try:
            text, failed = await in_thread(call), False
        except Refused as error:
            text, failed = str(error), True
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)], is_error=failed
        )

    return Server(
        "ctxgc", version=version("ctxgc"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def _describe(tool: type[Tool]) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description(),
        input_schema=tool.parameters(),
        annotations=types.ToolAnnotations(read_only_hint=not tool.writes, destructive_hint=False),
    )


async def serve_stdio(resolve: SessionResolver) -> None:
    server = _make_server(resolve)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class McpHttpApp:
    """An ASGI application. It keeps no state, so any web process can answer any request."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.manager = StreamableHTTPSessionManager(
            _make_server(_resolve_from_http), json_response=True, stateless=True
        )
        async with self.manager.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.manager.handle_request(scope, receive, send)


def _resolve_from_http(context: Context, tool: Tool) -> tuple[str, str]:
    request: Request = context.request  # type: ignore[assignment]
    token: Token = request.scope["ctxgc.token"]
    if tool.writes:
        check_may_write(token)
    header = request.headers.get("x-ctxgc-session", "").encode("latin-1").decode(errors="replace")
    if not (name := header.strip() or request.query_params.get("session")):
        raise BadInput(
            "name the session, by id or key, in an X-Ctxgc-Session header or in ?session="
        )
    return get_session_by_key_or_id(token, name).id, token.name
