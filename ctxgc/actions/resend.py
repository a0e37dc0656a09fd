"""Taking in a whole history of which we may hold the start."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from django.db import transaction

from ctxgc.actions.actor import COLLECTOR, Actor
from ctxgc.actions.append import store
from ctxgc.actions.echo import take_echo
from ctxgc.actions.edit import revise
from ctxgc.actions.runs import Cause
from ctxgc.actions.sessions import Setup, create_session, reconfigure, setup_of
from ctxgc.actions.summaries import create_child
from ctxgc.actions.writing import changing, collect_if_due, log_event, run_plan
from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Kind, Role, Seal, State
from ctxgc.errors import Refused
from ctxgc.formats.chain import fingerprint
from ctxgc.formats.resent import instructing
from ctxgc.formats.values import Conversation
from ctxgc.models import Part, Run, Session
from ctxgc.models.standing import ActorKind
from ctxgc.models.token import Owner
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.history import read_history
from ctxgc.queries.identity import Match, closest, lock_owner, still_matches
from ctxgc.queries.lookups import find_parts, get_session
from ctxgc.queries.recent import recent_heap

RESENT = "The source changed its system text"
FROM_PARENT = "Carried over from the session that this one branched from"


@dataclass(frozen=True, slots=True)
class Resent:
    """A whole history, and who sends it under which key. With no key, its content identifies it."""

    owner: Owner
    key: str
    conversation: Conversation
    hashes: Sequence[str]
    setup: Setup
    actor: Actor
    title: str = ""
    parent: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)  # for a session that is new
    live: bool = True  # more will follow soon, so its heap is worth keeping in memory


@dataclass(frozen=True, slots=True)
class CaughtUp:
    session: Session
    added: int
    heap: Heap | None  # as it now stands, unless a run has changed it


@transaction.atomic
def catch_up(resent: Resent, match: Match | None = None) -> CaughtUp:
    """Adds what is new. A history that departs from the stored one becomes a branch.

    `match` is what `closest` gave a moment ago; it is checked again under the lock.
    """
    hashes = resent.hashes
    if not (match and match.continues(hashes) and still_matches(match)):
        lock_owner(resent.owner)  # two callers must not both create the session
        match = closest(resent.owner, resent.key, hashes, lock=True)
    branches = match and not match.continues(hashes)
    parent = Match(get_session(match.session.id), match.shared) if match and branches else None
    if parent:
        return _extend(_branch(parent), resent, parent)
    return _extend(get_session(match.session.id, lock=True) if match else _new(resent), resent)


@transaction.atomic
def begin(resent: Resent) -> CaughtUp:
    """As `catch_up`, for a caller that has locked the owner and found no session with the key."""
    return _extend(_new(resent), resent)


def _extend(locked: Session, resent: Resent, parent: Match | None = None) -> CaughtUp:
    hashes = resent.hashes
    with changing(locked) as session:
        held, messages = session.message_count, resent.conversation.messages
        reconfigure(session, resent.setup, resent.actor)
        if len(hashes) >= held:
            session.dialect = resent.conversation.dialect
            if not held or resent.conversation.envelope:
                session.envelope = resent.conversation.envelope
            _revise_system_text(session, resent)
        heap = recent_heap(session)
        if len(hashes) >= held > 0:
            heap = take_echo(session, heap, messages)
        heap = _store_up_to_events(session, heap, resent)
        heap = store(session, messages[session.message_count :], heap)
        if parent:
            _inherit(session, parent, resent)
        run = collect_if_due(session, None if parent else heap, keep=resent.live)
    return CaughtUp(session, session.message_count - held, None if run or parent else heap)


def _store_up_to_events(session: Session, heap: Heap, resent: Resent) -> Heap:
    """Each compaction that is new is logged when the history has reached its place."""
    held, messages = session.message_count, resent.conversation.messages
    events = sorted(resent.conversation.events, key=lambda event: event.after)
    if not (events := [event for event in events if held <= event.after <= len(messages)]):
        return heap
    logged = session.runs.filter(kind=Run.Kind.COMPACTION, at_message=held).count()
    for event in events[min(logged, sum(event.after == held for event in events)) :]:
        store(session, messages[session.message_count : event.after], heap)
        collect_if_due(session)
        log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, event.text))
        heap = heap_to_send(session)
    return heap


def _new(resent: Resent) -> Session:
    setup, columns = replace(resent.setup, title=resent.title), resent.columns
    if resent.parent:
        return create_child(
            resent.parent, resent.owner, resent.actor, setup, key=resent.key, **columns
        )
    return create_session(resent.owner, setup, key=resent.key, **columns)


def _branch(match: Match) -> Session:
    parent = match.session
    branch = create_session(
        parent.token or parent.owner,
        setup_of(parent),
        key=parent.key,
        tags=parent.tags,
        parent=parent,
        relation=Session.Relation.BRANCH,
        branched_after=match.shared,
        calibration=parent.calibration,
        ceiling=parent.ceiling,
    )
    branch.given_to.set(parent.given_to.all())
    return branch


def _inherit(branch: Session, match: Match, resent: Resent) -> None:
    """What people and agents decided about the shared messages holds in the branch too."""
    parent, actor, same = match.session, resent.actor, _same_messages(match, resent)
    # Parts are matched by their place in their message, since system text may differ.
    ours = _places(branch)
    matching = {
        number: ours[place]
        for (message, thought, count), number in _places(parent).items()
        if (place := (same.get(message, 0), thought, count)) in ours
    }
    parts = Part.objects.filter(session=parent)
    edited = parts.filter(revision__gt=0).exclude(message__role__in=(Role.SYSTEM, Role.DEVELOPER))
    if parent.run_count and branch.parts.filter(seal=Seal.SIGNED).exists():
        # That reasoning was signed against the parent's payloads, which the branch does not have.
        run_plan(branch, Cause(Run.Kind.SETTINGS, COLLECTOR, FROM_PARENT), changed_from=0)
    if texts := {
        matching[n]: text for n, text in edited.values_list("number", "text") if n in matching
    }:
        with suppress(Refused):  # a signed turn that is under way again
            revise(branch, texts, Cause(Run.Kind.EDIT, actor, FROM_PARENT))
    by_cause: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    chosen = parts.exclude(state=State.AUTO)
    for number, *why in chosen.values_list(
        "number", "state", "state_by", "state_by_kind", "state_note"
    ):
        if number in matching:
            by_cause[tuple(why)].append(matching[number])
    for (state, by, kind, note), ids in by_cause.items():
        states = dict.fromkeys(find_parts(branch, part_ids=ids), State(state))
        run_plan(branch, Cause(Run.Kind.STATE, Actor(by, ActorKind(kind)), note), states=states)


def _same_messages(match: Match, resent: Resent) -> dict[int, int]:
    """The branch's id for each message of the parent's that it has too.

    A client that trims its history, or changes an early message, still sends the later ones.
    """
    parent, shared = match.session, match.shared
    same = {id: id for id in range(1, shared + 1)}
    later = parent.parts.filter(message__number__gt=shared)
    if later.exclude(state=State.AUTO, revision=0).exists():
        held = read_history(parent, ids=range(shared + 1, parent.message_count + 1))
        old = [fingerprint(received.message) for received in held]
        new = [fingerprint(received.message) for received in resent.conversation.messages[shared:]]
        for at, to, size in SequenceMatcher(None, old, new).get_matching_blocks():
            if size > 1:  # a lone "ok" in both is chance
                same |= {shared + at + n: shared + to + n for n in range(1, size + 1)}
    return same


def _places(session: Session) -> dict[tuple[int, bool, int], int]:
    """Thoughts are counted apart, because clients leave them out of what they resend."""
    rows = Part.objects.filter(session=session).order_by("number")
    seen: Counter[tuple[int, bool]] = Counter()
    places = {}
    for message, kind, number in rows.values_list("message__number", "kind", "number"):
        seen[group := (message, kind == Kind.THOUGHT)] += 1
        places[*group, seen[group]] = number
    return places


def _revise_system_text(session: Session, resent: Resent) -> None:
    """A date or a setting that changed in the system text is an edit, not another conversation."""
    if texts := changed_system_text(session, resent):
        revise(session, texts, Cause(Run.Kind.EDIT, resent.actor, RESENT))


def changed_system_text(session: Session, resent: Resent) -> dict[int, str]:
    """The parts for which the source now gives another text, each with that text."""
    texts: dict[int, str] = {}
    messages = resent.conversation.messages
    for number in instructing(messages, session.message_count):
        new = [part.text for part in messages[number - 1].message.parts if part.kind is Kind.TEXT]
        rows = Part.objects.filter(message__session=session, message__number=number, kind=Kind.TEXT)
        parts = list(rows.order_by("number").only("number", "revision", "text"))
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    return texts


def _sent(part: Part) -> str:
    """The text that the part's source last gave it. Sending that again leaves a hand edit alone."""
    text = part.text
    for number in reversed(range(part.revision)):
        note, earlier = part.revisions.values_list("replaced_by__note", "text").get(number=number)
        if note == RESENT:
            break
        text = earlier
    return text
