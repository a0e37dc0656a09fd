"""A branch: a session for a history that has departed from a stored one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import count, groupby
from operator import itemgetter

from ctxgc.engine.values import Kind, Role, Seal, State
from ctxgc.errors import Refused
from ctxgc.formats.hash_chain import fingerprint
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Part, Run, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.edit import revise
from ctxgc.sessions.history import read_history
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import find_parts
from ctxgc.sessions.resending.identity import Match, last_with
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import create_session, setup_of
from ctxgc.sessions.writing import payload_differs, run_plan

FROM_PARENT = "Carried over from the session that this one branched from"


def create_branch(match: Match) -> Session:
    parent = match.session
    branch = create_session(
        parent.token or parent.owner,
        setup_of(parent),
        key=parent.key,
        tags=parent.tags,
        parent=parent,
        relation=Session.Relation.BRANCH,
        branched_after=last_with(parent, match.chain),
        opening=min(parent.opening, match.shared),
        calibration=parent.calibration,
        ceiling=parent.ceiling,
        ceiling_reserve=parent.ceiling_reserve,
    )
    branch.given_to.set(parent.given_to.all())
    return branch


def inherit(
    branch: Session, match: Match, messages: Sequence[ReceivedMessage], actor: Actor, *, sure: bool
) -> None:
    """What people and agents decided about the shared messages holds in the branch too.

    Unless it is `sure` to be the same conversation, it gets no text that may speak of the rest.
    """
    parent, same = match.session, _same_messages(match, branch, messages)
    if payload_differs(parent) and branch.parts.filter(seal=Seal.SIGNED).exists():
        # That reasoning was signed against the parent's payloads, which the branch does not have.
        run_plan(branch, Cause(Run.Kind.SETTINGS, COLLECTOR, FROM_PARENT), changed_from=0)
    matching = carry_over(branch, parent, same, actor, FROM_PARENT)
    hooks.give_summary_to_branch(branch, parent, matching, sure)


def carry_over(
    child: Session, parent: Session, same: Mapping[int, int], actor: Actor, note: str
) -> dict[int, int]:
    """Repeats the parent's edits, pins and prunes in a child that has copies of its messages.

    `same` has the child's id for each of those messages. Returns the like for their parts.
    """
    # Parts are matched by their place in their message, since system text may differ.
    ours = _places(child)
    matching = {
        number: ours[place]
        for (message, thought, nth), number in _places(parent).items()
        if (place := (same.get(message, 0), thought, nth)) in ours
    }
    parts = Part.objects.filter(session=parent)
    edited = parts.filter(revision__gt=0).exclude(message__role__in=(Role.SYSTEM, Role.DEVELOPER))
    if texts := {
        matching[n]: text for n, text in edited.values_list("number", "text") if n in matching
    }:
        with suppress(Refused):  # a signed turn that is under way again
            revise(child, texts, Cause(Run.Kind.EDIT, actor, note))
    by_cause: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    chosen = parts.exclude(state=State.AUTO)
    for number, *why in chosen.values_list(
        "number", "state", "state_by", "state_by_kind", "state_note"
    ):
        if number in matching:
            by_cause[tuple(why)].append(matching[number])
    for (state, by, kind, reason), ids in by_cause.items():
        states = dict.fromkeys(find_parts(child, part_ids=ids), State(state))
        run_plan(child, Cause(Run.Kind.STATE, Actor(by, ActorKind(kind)), reason), states=states)
    return matching


def _same_messages(
    match: Match, branch: Session, messages: Sequence[ReceivedMessage]
) -> dict[int, int]:
    """The branch's id for each message of the parent's that it has too.

    A client that trims its history, or changes an early message, still sends the later ones.
    """
    parent, shared, start = match.session, branch.branched_after, match.shared
    ours = _by_place(branch, start)
    same = {id: ours[place] for place, id in _by_place(parent, shared).items() if place in ours}
    later = parent.parts.filter(message__number__gt=shared)
    if later.exclude(state=State.AUTO, revision=0).exists():
        held = read_history(parent, ids=range(shared + 1, parent.message_count + 1))
        old = [fingerprint(received.message) for received in held]
        sent = hooks.screen(branch.id).scrub_messages(
            messages[start:], start, parts=True, rebound=True
        )
        new = [fingerprint(received.message) for received in sent]
        for at, to, size in SequenceMatcher(None, old, new).get_matching_blocks():
            if size > 1:  # a lone "ok" in both is chance
                same |= {shared + at + n: start + to + n for n in range(1, size + 1)}
    return same


def _by_place(session: Session, last: int) -> dict[tuple[int, int], int]:
    """System messages have the hash of the message before them, and are counted from it."""
    rows = session.messages.filter(number__lte=last).order_by("number")
    groups = groupby(rows.values_list("chain", "number"), itemgetter(0))
    said = count(1)
    return {
        (place, n): id
        for chain, alike in groups
        for place in [next(said) if chain else 0]
        for n, (_, id) in enumerate(alike)
    }


def _places(session: Session) -> dict[tuple[int, bool, int], int]:
    """Thoughts are counted apart, because clients leave them out of what they resend."""
    rows = Part.objects.filter(session=session).order_by("number")
    seen: Counter[tuple[int, bool]] = Counter()
    places = {}
    for message, kind, number in rows.values_list("message__number", "kind", "number"):
        seen[group := (message, kind == Kind.THOUGHT)] += 1
        places[*group, seen[group]] = number
    return places
