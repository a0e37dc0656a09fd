"""Shared by all API routes: JSON parsing, token authentication and error responses."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import Schema
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import ConfigDict, Field

from ctxgc.accounts.access import check_access, get_session_for_token
from ctxgc.accounts.tokens import authenticate
from ctxgc.errors import BadInput, Forbidden, NotFound, Refused, TooBig, TooOften, Unauthenticated
from ctxgc.formats.jsontext import to_json_bytes
from ctxgc.formats.limits import check_nesting
from ctxgc.models import Session, Token
from ctxgc.outages import RETRY_AFTER
from ctxgc.request_size import max_request_bytes, too_big
from ctxgc.sessions.actor import Actor

Number = Annotated[int, Field(ge=0, le=2**31 - 1)]

_ERROR_CODES: dict[type[Exception], tuple[int, str]] = {
    Unauthenticated: (401, "unauthenticated"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    TooBig: (413, "too_big"),
    BadInput: (422, "invalid"),
    TooOften: (429, "too_often"),
    Refused: (409, "refused"),
}


class ApiRequest(HttpRequest):
    auth: Token


class RequestBody(Schema):
    """A misspelt field is an error: ignoring it would look like success."""

    model_config = ConfigDict(extra="forbid")


class Problem(Schema):
    code: str
    message: str
    field: str | None


class Error(Schema):
    error: Problem


ERROR_RESPONSES = dict.fromkeys((400, *(status for status, _ in _ERROR_CODES.values()), 503), Error)


class Bearer(HttpBearer):
    def __call__(self, request: HttpRequest) -> Token:
        token: Token | None = super().__call__(request)
        return token or authenticate("")

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        return authenticate(token)


class ObjectParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        check_nesting(request.body)
        body = json.loads(request.body)
        if not isinstance(body, dict):
            raise ValueError("it must be a JSON object")
        return body


def enum_field(values: Iterable[str], *, blank: bool = False) -> Any:
    """A field with an inline enum. Named enums would collide in the OpenAPI schema."""
    return Field(json_schema_extra={"enum": [*map(str, values), *[""] * blank]})


def readable_session(request: ApiRequest, id: str) -> Session:
    return get_session_for_token(request.auth, id)


def authorize_write(request: ApiRequest, id: str) -> tuple[str, Actor]:
    check_access(request.auth, id, write=True)
    return id, Actor.of(request.auth)


@contextmanager
def errors_on_field(field: str) -> Iterator[None]:
    """Report BadInput or NotFound in the block as a 422 error on this field."""
    try:
        yield
    except (BadInput, NotFound) as error:
        raise BadInput(str(error), field) from None


def json_response(value: Any, status: int = 200) -> HttpResponse:
    """A JSON response that skips the schema: provider data is large and may have surrogates."""
    return HttpResponse(to_json_bytes(value), "application/json; charset=utf-8", status)


def handle_error(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error, RequestDataTooBig) or isinstance(error.__cause__, RequestDataTooBig):
        error = too_big(max_request_bytes())
    if isinstance(error.__cause__, Refused):  # from the parser
        error = error.__cause__
    if isinstance(error, ValidationError):
        first = error.errors[0]
        place = [str(step) for step in first["loc"][2 if first["loc"][0] == "body" else 1 :]]
        error = BadInput(first["msg"].removeprefix("Value error, "), ".".join(place) or "body")
    if isinstance(error, HttpError):
        return error_response(
            400, "invalid", f"the body is not a JSON object: {error.__cause__}", "body"
        )
    return refusal_response(error)


def refusal_response(error: Refused) -> HttpResponse:
    status, code = next(answer for kind, answer in _ERROR_CODES.items() if isinstance(error, kind))
    if isinstance(error, BadInput):
        return error_response(status, code, error.cause, error.place or None)
    response = error_response(status, code, str(error))
    if isinstance(error, TooOften):
        response["Retry-After"] = error.seconds
    return response


def error_response(status: int, code: str, message: str, field: str | None = None) -> HttpResponse:
    response = json_response({"error": {"code": code, "message": message, "field": field}}, status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    if status == 503:
        response["Retry-After"] = RETRY_AFTER
    return response
