"""What it costs to store a turn's search entries. They are deleted again afterwards."""

import time
from itertools import count
from statistics import mean

from django.db import connection

from benchmarks.scale.conversations import Agent
from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.models import SearchEntry, Shelf
from ctxgc.search.entries import split_for_search
from ctxgc.search.labels import part_labels
from ctxgc.sessions.bulk_sql import insert_with_sql

AGENTS, TURNS = 50, 10_000


def index_turns() -> None:
    """Each turn is committed by itself, so merges and flushes come at their usual rate."""
    spare = [Shelf(id=Shelf.objects.latest("id").id + n + 1).ids[0] for n in range(AGENTS)]
    agents = [(Agent(1_000 + n).turns(), count(first)) for n, first in enumerate(spare)]
    times = []
    try:
        for turn in range(TURNS):
            turns, ids = agents[turn % AGENTS]
            rows = [{"id": next(ids), **entry} for entry in _entries(next(turns))]
            start = _processor_seconds()
            insert_with_sql(SearchEntry, rows)
            times.append((_processor_seconds() - start) * 1000)
    finally:
        SearchEntry.objects.filter(id__gte=spare[0]).delete()
    print(f"Indexing a turn: {mean(times):.2f} ms of processor, and at most {max(times):.0f}")


def _entries(turn: list[dict]) -> list[dict]:
    return [
        {
            "text": text,
            "labels": " ".join(part_labels(received.message.role, part.kind, part.tool)),
            "place": place,
            "message_number": 1,
        }
        for received in read_messages(turn, Dialect.OPENAI)
        for part in received.message.parts
        for place, text in enumerate(split_for_search(part.text, part.kind, part.tool))
    ]


def _processor_seconds() -> float:
    """Of this process, and of PostgreSQL's for its connection."""
    if connection.vendor == "sqlite":
        return time.process_time()
    return time.process_time() + time.clock_gettime(
        (~connection.connection.info.backend_pid << 3) | 2
    )
