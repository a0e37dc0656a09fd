"""Search over all history and the summaries. Every entry point calls `search`."""

from ctxgc.queries.search.ranking import MOST_RESULTS
from ctxgc.queries.search.results import TOP_K, Hit, Results, parts_containing, search
from ctxgc.queries.search.scope import Filters

__all__ = ["MOST_RESULTS", "TOP_K", "Filters", "Hit", "Results", "parts_containing", "search"]
