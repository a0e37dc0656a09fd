"""The proxy's own errors, in the shape that the provider's SDK reads."""

from typing import Any

from starlette.responses import Response

from ctxgc.errors import (
    BadInput,
    Forbidden,
    NotFound,
    Refused,
    TooBig,
    TooDeep,
    TooOften,
    Unauthenticated,
)
from ctxgc.formats.jsontext import dumps

# The status, the error's type, and the code that OpenAI adds.
_ANSWERS: dict[type[Refused], tuple[int, str, str | None]] = {
    Unauthenticated: (401, "authentication_error", "invalid_api_key"),
    Forbidden: (403, "permission_error", None),
    NotFound: (404, "not_found_error", None),
    TooBig: (413, "request_too_large", None),
    TooDeep: (422, "invalid_request_error", None),
    TooOften: (429, "rate_limit_error", "rate_limit_exceeded"),
    BadInput: (400, "invalid_request_error", None),
    Refused: (502, "api_error", None),
}


def refusal_for(path: str, error: Refused) -> Response:
    status, type, code = next(each for kind, each in _ANSWERS.items() if isinstance(error, kind))
    told = {"type": type, "message": f"ctxgc: {error}"}
    body: dict[str, Any] = (
        {"type": "error", "error": told}
        if path.startswith("/proxy/anthropic/")
        else {"error": {**told, "param": None, "code": code}}
    )
    headers = {"Retry-After": str(error.seconds)} if isinstance(error, TooOften) else None
    return Response(dumps(body), status, headers, "application/json")
