"""The proxy's own errors, in the shape that the provider's SDK reads."""

from starlette.responses import Response

from ctxgc.errors import (
    BadInput,
    Forbidden,
    HistoryNeeded,
    HttpOnly,
    NotFound,
    Refused,
    TooBig,
    TooDeep,
    TooOften,
    Unauthenticated,
)
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.formats.jsontext import dumps

# The status, the error's type, and the code that OpenAI adds.
_ANSWERS: dict[type[Refused], tuple[int, str, str | None]] = {
    Unauthenticated: (401, "authentication_error", "invalid_api_key"),
    Forbidden: (403, "permission_error", None),
    NotFound: (404, "not_found_error", None),
    TooBig: (413, "request_too_large", None),
    TooDeep: (422, "invalid_request_error", None),
    HistoryNeeded: (404, "not_found_error", "thread_not_found"),
    HttpOnly: (426, "invalid_request_error", None),  # on which Codex falls back to HTTP
    TooOften: (429, "rate_limit_error", "rate_limit_exceeded"),
    BadInput: (400, "invalid_request_error", None),
    Refused: (502, "api_error", None),
}


def refusal_for(path: str, error: Refused) -> Response:
    status, type, code = next(each for kind, each in _ANSWERS.items() if isinstance(error, kind))
    named = (each for name, each in PROVIDERS.items() if path.startswith(f"/proxy/{name}/"))
    provider = next(named, PROVIDERS["openai"])  # for a path that names none
    body = provider.error_body({"type": type, "message": f"ctxgc: {error}"}, code)
    headers = {"Retry-After": str(error.seconds)} if isinstance(error, TooOften) else None
    return Response(dumps(body), status, headers, "application/json")
