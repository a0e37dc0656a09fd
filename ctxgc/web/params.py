"""Parses and validates a request's parameters."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypeVar

from django.core.paginator import Page, Paginator
from django.forms import Form
from django.http import HttpRequest, QueryDict
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.middleware import HtmxDetails

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput
from ctxgc.models import User

if TYPE_CHECKING:
    from django.core.paginator import _SupportsPagination

Choice = TypeVar("Choice", bound=StrEnum)
Row = TypeVar("Row")

ROWS_PER_PAGE = 50
# Nine digits fit every database's integers.
MAX_DIGITS = 9


class ConsoleRequest(HttpRequest):
    """For type checking: a request with the attribute that django-htmx adds."""

    htmx: HtmxDetails


def signed_in_user(request: HttpRequest) -> User:
    assert isinstance(request.user, User)  # LoginRequiredMiddleware has sent anyone else away
    return request.user


def int_params(values: QueryDict, name: str) -> Sequence[int]:
    texts = values.getlist(name)
    for text in texts:
        if not (text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS):
            raise BadInput(f'"{name}" must be a whole number, not {shorten(text, 20)!r}')
    return [int(text) for text in texts]


def int_param(values: QueryDict, name: str) -> int | None:
    """None if it is missing, or blank as a form leaves it."""
    return int_params(values, name)[0] if values.get(name) else None


def enum_param(values: QueryDict, name: str, choices: type[Choice]) -> Choice | None:
    if not (text := values.get(name)):
        return None
    if text not in tuple(choices):
        raise BadInput(f'"{name}" must be one of {", ".join(choices)}')
    return choices(text)


def cleaned_data_or_raise(form: Form, place: str = "{}") -> dict[str, Any]:
    """The form's cleaned data. Raises its first error, with the field's name put into `place`."""
    for name, errors in form.errors.items():
        raise BadInput(str(errors[0])[:200], place.format(name))
    return form.cleaned_data


def paginate(
    request: HttpRequest,
    rows: "_SupportsPagination[Row]",
    count: int | None = None,
    *,
    size: int = ROWS_PER_PAGE,
) -> Page[Row]:
    """The page that `?page=` names. Pass `count` to avoid a COUNT query with all the joins."""
    paginator = Paginator(rows, size)
    if count is not None:
        paginator.count = count
    return paginator.get_page(request.GET.get("page"))


def safe_redirect_url(request: HttpRequest, url: str | None, default: str) -> str:
    """The URL if it is on this site, otherwise `default`."""
    safe = url_has_allowed_host_and_scheme(url, request.get_host(), request.is_secure())
    return url if url and safe else default
