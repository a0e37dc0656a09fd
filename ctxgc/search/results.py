"""Runs a search, and builds its results and their snippets."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.db.models import QuerySet

from ctxgc.engine.values import Fate, Kind, Reason, Role, Seal, State
from ctxgc.errors import BadInput
from ctxgc.formats.values import Json
from ctxgc.models import Part, SearchEntry, Session
from ctxgc.search.entries import OVERLAP_CHARS, clean_for_search, parse_search_entry
from ctxgc.search.index import MAX_MATCHES, IndexQuery, query_index
from ctxgc.search.ranking import MAX_RESULTS, rank
from ctxgc.search.scope import SearchFilters, build_scope
from ctxgc.search.terms import MatchQuality, Query, Term, parse_query
from ctxgc.sessions.history import MessageHeading

SNIPPET_CHARS = 280
LEAD_CHARS = 70
DEFAULT_TOP_K = 10


@dataclass(frozen=True, slots=True)
class SearchSnippet:
    pieces: tuple[tuple[str, bool], ...]  # (text, is a match)

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces)


def make_snippet(query: Query, text: str) -> SearchSnippet:
    """A one-line excerpt, with an ellipsis where text was cut."""
    text = text.strip()
    marks = sorted(mark for term in (query.verbatim, *query.terms) for mark in _marks(term, text))

    def terms_visible_from(position: int) -> int:
        limit = position + SNIPPET_CHARS - LEAD_CHARS
        return len({term for start, _, term in marks if position <= start < limit})

    focus = max((start for start, _, _ in marks), key=terms_visible_from, default=0)
    start = max(0, min(focus - LEAD_CHARS, len(text) - SNIPPET_CHARS))
    if start and (space := re.search(r"\s+", text[start : min(focus, start + 20)])):
        start += space.end()
    end = start + SNIPPET_CHARS
    if space := re.search(r"\s", text[end : end + 20]):
        end += space.start()
    pieces, position = [("…", False)] if start else [], start
    for first, last, _ in marks:
        if last > position and first < end:
            pieces += [(text[position:first], False), (text[max(first, position) : last], True)]
            position = last
    pieces.append((text[position:end] + ("…" if max(position, end) < len(text) else ""), False))
    return SearchSnippet(
        tuple((re.sub(r"\s+", " ", piece), marked) for piece, marked in pieces if piece)
    )


def _marks(term: Term, text: str) -> list[tuple[int, int, str]]:
    """The term's best matches only: "cat" is not marked in "location" if "cat" occurs too."""
    matches = list(islice(term.find(text), 100))
    best = max((fit for _, _, fit in matches), default=MatchQuality.WHOLE)
    return [(start, end, term.text) for start, end, fit in matches if fit is best]


@dataclass(frozen=True, slots=True)
class FoundPart:
    message: MessageHeading
    number: int
    kind: Kind
    tool: str
    state: State
    state_by: str
    fate: Fate
    reason: Reason
    fate_run: int | None
    signed: bool  # signed reasoning never returns to the payload


@dataclass(frozen=True, slots=True)
class SearchHit:
    """One result: either a part or a version of the summary."""

    session_id: str
    session_title: str
    time: datetime
    snippet: SearchSnippet
    part: FoundPart | None = None
    summary: int | None = None

    def as_json(self) -> Json:
        return {
            "session": self.session_id,
            "message_id": self.part.message.number if self.part else None,
            "part_id": self.part.number if self.part else None,
            "snippet": str(self.snippet),
        }


@dataclass(frozen=True, slots=True)
class SearchResults:
    hits: list[SearchHit]
    total: int  # at most MAX_RESULTS

    def as_json(self) -> Json:
        return {"results": [hit.as_json() for hit in self.hits]}


def search(
    text: str,
    within: Session | QuerySet[Session] | None = None,
    filters: SearchFilters | None = None,
    *,
    top_k: int = DEFAULT_TOP_K,
    offset: int = 0,
) -> SearchResults:
    """The best matches in one session, in some, or in all. A blank query finds nothing."""
    if top_k < 1:
        raise BadInput(f"top-k must be at least 1, not {top_k}")
    if offset < 0:
        raise BadInput(f"the offset must be at least 0, not {offset}")
    query = parse_query(text)
    ranked = rank(query, build_scope(within, filters or SearchFilters())) if query.terms else []
    shown = dict(ranked[offset : offset + min(top_k, MAX_RESULTS)])
    entries = SearchEntry.objects.filter(id__in=shown)
    rows = {row["id"]: row for row in entries.values("id", *_PART_COLUMNS, *_SUMMARY_COLUMNS)}
    if isinstance(within, Session):
        _as_in_fork(within, [row for row in rows.values() if row["part__session"]])
    hits = [
        _hit(rows[id], make_snippet(query, parse_search_entry(entry_text)[1]))
        for id, entry_text in shown.items()
        if id in rows  # unless it was edited just now
    ]
    return SearchResults(hits, len(ranked))


def _as_in_fork(session: Session, rows: list[Any]) -> None:
    """A part that was found in an ancestor's entries is shown as the session itself has it."""
    shared = {row["part__number"]: row for row in rows if row["part__session"] != session.id}
    names = [name.removeprefix("part__") for name in _PART_COLUMNS]
    for part in session.parts.filter(number__in=shared).values(*names):
        shared[part["number"]].update({f"part__{name}": part[name] for name in names})


def parts_containing(words: Collection[str]) -> tuple[QuerySet[Part], bool]:
    """The newest parts with all these words in text, tool or author, and whether that is all."""
    lookup = IndexQuery(literals=tuple(clean_for_search(word[:OVERLAP_CHARS]) for word in words))
    found = query_index(lookup, build_scope(None, SearchFilters(summaries=False)))
    first_entries = SearchEntry.objects.filter(id__in={row.first for row in found})
    return Part.objects.filter(id__in=first_entries.values("part")), len(found) < MAX_MATCHES


_PART_COLUMNS = tuple(
    f"part__{name}"
    for name in (
        *("session", "session__title"),
        *("message__number", "message__role", "message__author", "message__time"),
        *("number", "kind", "tool", "state", "state_by", "fate", "reason", "fate_run", "seal"),
    )
)
_SUMMARY_COLUMNS = [f"summary__{n}" for n in ("session", "session__title", "created", "number")]


def _hit(row: Any, snippet: SearchSnippet) -> SearchHit:
    session, title, created, version = (row[name] for name in _SUMMARY_COLUMNS)
    if session:
        return SearchHit(session, title, created, snippet, summary=version)
    session, title, message, role, author, time, *own = (row[name] for name in _PART_COLUMNS)
    number, kind, tool, state, state_by, fate, reason, run, seal = own
    heading = MessageHeading(message, Role(role), author, time)
    part = FoundPart(
        *(heading, number, Kind(kind), tool, State(state), state_by),
        *(Fate(fate), Reason(reason), run, seal == Seal.SIGNED),
    )
    return SearchHit(session, title, time, snippet, part)
