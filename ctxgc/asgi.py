"""The application, for an ASGI server.

The proxy and MCP stand beside Django and not inside it: they need none of its middleware, and a
stream must not hold one of its threads.
"""

import os

from django.core.asgi import get_asgi_application
from starlette.types import Receive, Scope, Send

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxgc.settings")
_django = get_asgi_application()

from ctxgc.agent.on_demand import McpOnDemand  # noqa: E402 - these need the apps to be loaded
from ctxgc.logs import RequestLog  # noqa: E402
from ctxgc.outages import AnswerOutages  # noqa: E402
from ctxgc.proxy.app import Proxy  # noqa: E402

_proxy, _mcp = Proxy(), McpOnDemand()


async def _route(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["type"] == "http" and scope["path"].startswith("/proxy/"):
        await _proxy(scope, receive, send)
    elif scope["type"] == "http" and scope["path"].rstrip("/") == "/mcp":
        await _mcp(scope, receive, send)
    else:
        await _django(scope, receive, send)  # type: ignore[arg-type]


application = RequestLog(AnswerOutages(_route))


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    async with _proxy.running(), _mcp.running():
        await send({"type": "lifespan.startup.complete"})
        await receive()
    await send({"type": "lifespan.shutdown.complete"})
