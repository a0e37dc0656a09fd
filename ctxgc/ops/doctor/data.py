"""Checks the stored data for consistency. Each session is read from one snapshot."""

from collections.abc import Iterator
from itertools import pairwise

from django.db import Error, connection
from django.db.models import Count, Max, Min, Sum

from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Dialect, Reason, Seal, State
from ctxgc.errors import NotFound
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.models import SearchEntry, Session
from ctxgc.models.schema import snapshot
from ctxgc.ops.doctor.findings import CheckResult, fault, ok, warning
from ctxgc.search.index import is_indexed, missing_index_objects
from ctxgc.search.indexing import stale_parts, stale_summaries
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import PayloadContext, build_context

RESTORE = "Keep a copy of the database, and restore the last backup from before the damage."
REPAIR = "Run `ctxgc doctor --repair`."
REBUILD = "Run `ctxgc backup`, and `ctxgc restore` into an empty database: that builds it again."


def check_storage() -> Iterator[CheckResult]:
    problems = [fault(f"search lacks its {name}", REBUILD) for name in missing_index_objects()]
    if connection.vendor == "sqlite":  # PostgreSQL looks after these itself
        with connection.cursor() as cursor:
            if (verdict := cursor.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                problems.append(fault(f"the file is damaged: {verdict}", RESTORE))
            cursor.execute('SELECT DISTINCT "table", parent FROM pragma_foreign_key_check')
            for table, parent in cursor.fetchall():
                problems.append(fault(f"{table} refers to rows that {parent} lacks", RESTORE))
    yield from problems or [ok("tables and indexes are in place")]


def check_sessions() -> Iterator[CheckResult]:
    ids, healthy = list(Session.objects.order_by("id").values_list("id", flat=True)), 0
    for id in ids:
        findings = check_session(id)
        healthy += not findings
        yield from findings
    if healthy or not ids:
        yield ok(f"{healthy:,} of {len(ids):,} sessions are in order")


def check_session(id: str) -> list[CheckResult]:
    findings: list[CheckResult] = []
    with snapshot():
        try:
            session = get_session(id)
            for check in (_check_ids, _check_totals, _check_search, _check_payload):
                findings += check(session)
        except NotFound:  # it has been purged meanwhile
            pass
        except Error:
            raise
        except Exception as error:  # damage can raise anything; go on to the other sessions
            findings.append(fault(f"it can't be read: {error!r}", RESTORE, id))
    return findings


def _check_ids(session: Session) -> Iterator[CheckResult]:
    for noun, rows, last in (
        ("messages", session.messages, session.message_count),
        ("parts", session.parts, session.part_count),
        ("runs", session.runs, session.run_count),
    ):
        found = rows.aggregate(
            n=Count("id"), a=Min("number", default=1), z=Max("number", default=0)
        )
        if found != {"n": last, "a": 1, "z": last}:
            text = "it should have {} 1 to {}, and has {n} from {a} to {z}"
            yield fault(text.format(noun, last, **found), RESTORE, session.id)
    message_numbers = session.parts.order_by("number").values_list("message__number", flat=True)
    if any(first > second for first, second in pairwise(message_numbers)):
        yield fault("its parts are not in the order of their messages", RESTORE, session.id)


def _check_totals(session: Session) -> Iterator[CheckResult]:
    parts, messages = (
        rows.aggregate(sum=Sum("tokens", default=0))["sum"]
        for rows in (session.parts, session.messages)
    )
    if not parts == messages == session.history_tokens:
        text = (
            f"its parts have {parts:,} tokens, but its messages say {messages:,}"
            f" and its total {session.history_tokens:,}"
        )
        yield fault(text, REPAIR, session.id, repairable=True)


def _check_search(session: Session) -> Iterator[CheckResult]:
    ids = session.shelf.ids if hasattr(session, "shelf") else (0, 0)
    search_entries = SearchEntry.objects.filter(id__range=ids)
    if any(stale_parts(session)) or any(stale_summaries(session)):
        yield fault("search is out of step with its text", REPAIR, session.id, repairable=True)
    # Check only the first and last entries: checking all would hold SQLite's write lock.
    elif not all(map(is_indexed, filter(None, (search_entries.first(), search_entries.last())))):
        yield fault("the search index lacks some of its text", REBUILD, session.id)


def _check_payload(session: Session) -> Iterator[CheckResult]:
    context = build_context(session, heap_to_send(session), sending=True)
    if lost := _lost_pins(context):
        listed = " ".join(map(str, lost[:20]))
        yield fault(
            f"the payload lacks parts that a pin should keep: {listed}",
            f"Run `ctxgc state {session.id} PINNED --parts {listed}`.",
            session.id,
        )
    for dialect in Dialect:
        if rule := next(DIALECTS[dialect].broken_rules(context.render(dialect)), None):
            advice = "Prune or edit the part in the console, and report this as a bug."
            yield fault(f"its {dialect} payload is not valid: {rule}", advice, session.id)
            break
    tokens, budget = context.payload.tokens, context.heap.limits.budget
    if tokens > budget:
        text = f"its payload has {tokens:,} tokens, in a budget of {budget:,}"
        if session.health in (Health.CANNOT_FIT, Health.OVER_BUDGET):
            yield warning(text, Health(session.health).advice, session.id)
        else:
            yield fault(text, f"Run `ctxgc collect {session.id}`.", session.id)


def _lost_pins(context: PayloadContext) -> list[int]:
    """Pinned groups' parts that the payload lacks. Signed reasoning can't always be sent."""
    parts = context.session.parts.exclude(seal=Seal.SIGNED).exclude(reason=Reason.REPLACED)
    kept = parts.filter(group__in=parts.filter(state=State.PINNED).values("group"))
    pieces = (piece for entry in context.payload.entries for piece in entry.pieces)
    sent = {piece.part.id: piece.text for piece in pieces if piece.part}
    rows = kept.order_by("number").values_list("number", "text")
    return [id for id, text in rows if id not in sent or not sent[id].endswith(text)]
