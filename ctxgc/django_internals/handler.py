"""An ASGI handler that runs a request's middleware and view in the calling thread."""

from typing import IO, Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpResponseBase
from django.utils.module_loading import import_string
from starlette.types import Scope


class OneThreadHandler(ASGIHandler):
    """Has the usual middleware, except the one that serves static files, which is only async."""

    def load_middleware(self, is_async: bool = False) -> None:
        django: Any = self
        chain: Any = convert_exception_to_response(django._get_response)
        instances = []
        for middleware in map(import_string, reversed(settings.MIDDLEWARE)):
            if getattr(middleware, "sync_capable", True):
                instances.append(middleware(chain))
                chain = convert_exception_to_response(instances[-1])

        def hooks(name: str) -> list[Any]:
            return [getattr(each, name) for each in instances if hasattr(each, name)]

        self._view_middleware = hooks("process_view")[::-1]
        self._template_response_middleware = hooks("process_template_response")
        self._exception_middleware = hooks("process_exception")
        self._middleware_chain = chain

    def respond(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        request, refusal = self.create_request(dict(scope), body)
        return self.get_response(request) if request else refusal  # type: ignore[return-value]
