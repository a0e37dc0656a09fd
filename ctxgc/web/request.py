"""Reading a request."""

from collections.abc import Sequence
from typing import TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest, QueryDict
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.middleware import HtmxDetails

from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput

Row = TypeVar("Row", bound=Model)

PAGE_ROWS = 50
# Nine digits fit every database's integers.
MOST_DIGITS = 9


class Request(HttpRequest):
    """A request as the middleware leaves it."""

    htmx: HtmxDetails


def numbers(values: QueryDict, name: str) -> Sequence[int]:
    texts = values.getlist(name)
    for text in texts:
        if not (text.isascii() and text.isdigit() and len(text) <= MOST_DIGITS):
            raise BadInput(f'"{name}" must be a whole number, not {shorten(text, 20)!r}')
    return [int(text) for text in texts]


def number(values: QueryDict, name: str) -> int | None:
    return next(iter(numbers(values, name)), None)


def page_of(request: HttpRequest, rows: QuerySet[Row], count: int | None = None) -> Page[Row]:
    """`count` is for a caller with a cheaper way to it: counting the rows makes all their joins."""
    paginator = Paginator(rows, PAGE_ROWS)
    if count is not None:
        paginator.count = count
    return paginator.get_page(request.GET.get("page"))


def local_url(request: HttpRequest, url: str | None, otherwise: str) -> str:
    """The URL if it leads to this site."""
    safe = url_has_allowed_host_and_scheme(url, request.get_host(), request.is_secure())
    return url if url and safe else otherwise
