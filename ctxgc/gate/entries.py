"""How the API, proxy, MCP and pages each find the token, limit the body and report errors."""

import re

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Scope

from ctxgc.agent.on_demand import token_in as mcp_token_in
from ctxgc.agent.threads import in_thread
from ctxgc.api import wire
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput, Refused, TooBig
from ctxgc.gate import bodies
from ctxgc.proxy.headers import token_in as proxy_token_in
from ctxgc.proxy.refusals import refusal_for
from ctxgc.queries.access import find_token
from ctxgc.web.wording import as_sentence


class RequestChecks:
    """The checks for one API request. Subclasses adapt them to the proxy, MCP and pages."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.headers = scope, Headers(scope=scope)

    def secret(self) -> str:
        """The token, read exactly as the route will read it, so the right caller is limited."""
        return self.headers.get("authorization", "").partition(" ")[2]

    def check(self) -> None:
        host = ",".join(self.headers.getlist("host"))
        name, _ = split_domain_port(host)
        if not (name and validate_host(name, settings.ALLOWED_HOSTS)):
            raise BadInput(f"{shorten(name or host, 100)!r} is not in CTXGC_ALLOWED_HOSTS", "Host")

    async def largest(self) -> int:
        """The body size limit for this caller, in bytes. Raises if the caller is unknown."""
        await in_thread(find_token, self.secret())
        return bodies.max_request_bytes()

    def refusal(self, error: Refused) -> Response:
        answer = wire.refusal_response(error)
        malformed = type(error) is BadInput  # a bad header, so no route has run
        status = 400 if malformed else answer.status_code
        return Response(answer.content, status, dict(answer.headers))


class ProxyChecks(RequestChecks):
    def secret(self) -> str:
        return proxy_token_in(self.headers)

    def refusal(self, error: Refused) -> Response:
        return refusal_for(self.scope["path"], error)


class McpChecks(RequestChecks):
    def secret(self) -> str:
        return mcp_token_in(self.headers)

    async def largest(self) -> int:
        return min(await super().largest(), bodies.MAX_MCP_BYTES)


class PageChecks(RequestChecks):
    def secret(self) -> str:
        return ""

    def check(self) -> None:
        """Detect a misconfigured TLS proxy. (Django itself checks the host for pages.)

        It would otherwise show as an endless redirect, or as forms that always expire.
        """
        path = self.scope["path"].lstrip("/")
        exempt = (re.search(pattern, path) for pattern in settings.SECURE_REDIRECT_EXEMPT)
        if self.scope["scheme"] == "https" or any(exempt):
            return
        forwarded_proto = self.headers.get("x-forwarded-proto")
        if forwarded_proto == "https":
            peer, _ = self.scope.get("client") or ("", 0)
            raise BadInput(f"this came through a proxy at {peer}, which is not in CTXGC_TLS_PROXY")
        if settings.TLS_PROXY and forwarded_proto != "http" and "x-forwarded-for" in self.headers:
            raise BadInput("the proxy has to send X-Forwarded-Proto, as http or https")

    async def largest(self) -> int:
        return await in_thread(bodies.max_form_bytes, self.scope)

    def refusal(self, error: Refused) -> Response:
        status = 413 if isinstance(error, TooBig) else 400
        return PlainTextResponse(
            as_sentence(str(error)), status, {"X-Content-Type-Options": "nosniff"}
        )
