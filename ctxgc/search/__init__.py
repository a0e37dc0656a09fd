"""Search over all history and the summaries. Every entry point calls `search`."""

from ctxgc.search.ranking import MAX_RESULTS
from ctxgc.search.results import DEFAULT_TOP_K, SearchHit, SearchResults, parts_containing, search
from ctxgc.search.scope import SearchFilters

__all__ = [
    "DEFAULT_TOP_K",
    "MAX_RESULTS",
    "SearchFilters",
    "SearchHit",
    "SearchResults",
    "parts_containing",
    "search",
]
