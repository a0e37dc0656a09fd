"""Search over all history and the summaries. Every entry point calls `search`."""

from ctxgc.queries.search.ranking import MAX_RESULTS
from ctxgc.queries.search.results import (
    DEFAULT_TOP_K,
    SearchHit,
    SearchResults,
    parts_containing,
    search,
)
from ctxgc.queries.search.scope import SearchFilters

__all__ = [
    "MAX_RESULTS",
    "DEFAULT_TOP_K",
    "SearchFilters",
    "SearchHit",
    "SearchResults",
    "parts_containing",
    "search",
]
