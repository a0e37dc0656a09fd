"""Every list comes in pages, each with the URL of the next."""

from collections.abc import Callable
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import HttpRequest
from pydantic import Field

Cursor = Annotated[int, Field(ge=0, lt=2**63)]
Limit = Annotated[int, Field(ge=1, le=1_000)]
DEFAULT_PAGE_SIZE = 100

Page = tuple[list[Any], str | None]


def page_ascending(
    request: HttpRequest, rows: QuerySet[Any], after: int, limit: int, by: str = "number"
) -> Page:
    rows = rows.filter(**{f"{by}__gt": after}).order_by(by)
    return cursor_page(request, rows, limit, lambda last: {"after": getattr(last, by)})


def page_newest_first(request: HttpRequest, rows: QuerySet[Any], before: int, limit: int) -> Page:
    rows = (rows.filter(id__lt=before) if before else rows).order_by("-id")
    return cursor_page(request, rows, limit, lambda last: {"before": last.id})


def cursor_page(
    request: HttpRequest, rows: QuerySet[Any], limit: int, cursor: Callable[[Any], dict[str, Any]]
) -> Page:
    """Return a page and the next page's URL. `cursor` makes that URL's query from the last row."""
    page = list(rows[: limit + 1])
    return page[:limit], next_url(request, **cursor(page[-2])) if len(page) > limit else None


def next_url(request: HttpRequest, **cursor: object) -> str:
    query = request.GET.copy()
    for name, value in cursor.items():
        query[name] = str(value)
    return request.build_absolute_uri(f"?{query.urlencode()}")
