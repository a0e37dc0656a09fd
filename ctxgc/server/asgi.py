"""The ASGI application.

The proxy and MCP are mounted next to Django, not inside it: they need none of its middleware, and a
stream must not hold one of its threads.
"""

import os
import re
from typing import cast

from django.core.asgi import get_asgi_application
from starlette.types import ASGIApp, Receive, Scope, Send

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxgc.server.settings")
_django = cast(ASGIApp, get_asgi_application())

from ctxgc.agent.mcp_endpoint import LazyMcpApp  # noqa: E402 - these need the apps to be loaded
from ctxgc.api.metrics import observe_request  # noqa: E402
from ctxgc.launch.tickets import TicketMiddleware  # noqa: E402
from ctxgc.ops.logs import RequestLogMiddleware  # noqa: E402
from ctxgc.outages import OutageMiddleware  # noqa: E402
from ctxgc.proxy.app import Proxy  # noqa: E402
from ctxgc.server.pooled_handler import PooledHandler  # noqa: E402
from ctxgc.server.request_limits import (  # noqa: E402
    McpChecks,
    PageChecks,
    ProxyChecks,
    RequestChecks,
    RequestLimits,
)

_proxy, _mcp, _pooled = Proxy(), LazyMcpApp(), PooledHandler(_django)

# A request goes to the first application whose pattern matches the start of its path.
MOUNTS = {
    "/proxy/": RequestLimits(_proxy, ProxyChecks),
    r"/mcp/*\Z": RequestLimits(_mcp, McpChecks),
    "/api/": RequestLimits(_pooled, RequestChecks),
    r"/metrics\Z": RequestLimits(_django, RequestChecks),
    "": RequestLimits(_pooled, PageChecks),
}


async def _route(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    else:
        mounted = next(app for start, app in MOUNTS.items() if re.match(start, scope["path"]))
        await mounted(scope, receive, send)


application = TicketMiddleware(RequestLogMiddleware(OutageMiddleware(_route), observe_request))


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    async with _proxy.running(), _mcp.running():
        await send({"type": "lifespan.startup.complete"})
        await receive()
    await send({"type": "lifespan.shutdown.complete"})
