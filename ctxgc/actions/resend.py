"""Taking in a whole history of which we may hold the start."""

from collections import defaultdict
from dataclasses import replace

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.append import store
from ctxgc.actions.edit import revise
from ctxgc.actions.runs import Cause
from ctxgc.actions.sessions import Setup, create_session, reconfigure, setup_of
from ctxgc.actions.summaries import create_child
from ctxgc.actions.writing import collect_if_due, run_plan, writing
from ctxgc.engine.values import Kind, State
from ctxgc.formats.chain import chain
from ctxgc.formats.values import Conversation
from ctxgc.models import Part, Run, Session, User
from ctxgc.models.standing import ActorKind
from ctxgc.queries.lookups import find_parts

RESENT = "The source changed its system text"


@transaction.atomic
def catch_up(
    owner: User,
    key: str,
    conversation: Conversation,
    setup: Setup,
    actor: Actor,
    title: str,
    parent: str | None = None,
) -> tuple[Session, int]:
    """The session that now holds this history, and how many messages that added.

    A history that departs from the stored one becomes a branch, and nothing stored is changed.
    """
    User.objects.select_for_update().get(id=owner.id)  # two callers must not both create it
    hashes = list(chain(received.message for received in conversation.messages))
    known = Session.objects.filter(owner=owner, key=key).order_by("-created")
    shared, closest = max(
        ((_shared(session, hashes), session) for session in known),
        key=lambda pair: (pair[0], pair[0] == pair[1].message_count),
        default=(0, None),
    )
    continues = closest is not None and shared == min(closest.message_count, len(hashes))
    if closest and continues:
        id = closest.id
    elif closest:
        id = _branch(closest, shared).id
    elif parent:
        id = create_child(parent, owner, actor, replace(setup, title=title), key=key).id
    else:
        id = create_session(owner, replace(setup, title=title), key=key).id
    with writing(id) as session:
        held = session.message_count
        reconfigure(session, setup, actor)
        if len(hashes) >= held:
            session.dialect, session.envelope = conversation.dialect, conversation.envelope
            _revise_system_text(session, conversation, actor)
        store(session, conversation.messages[held:])
        if closest and not continues:
            _inherit_states(session, closest, shared)
        collect_if_due(session)
    return session, session.message_count - held


def _shared(session: Session, hashes: list[str]) -> int:
    """How many messages the two have in common. Chained hashes that match once match before."""
    low, high = 0, min(session.message_count, len(hashes))
    middle = high  # most often the one simply extends the other
    while low < high:
        if session.messages.filter(number=middle, chain=hashes[middle - 1]).exists():
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


def _branch(parent: Session, after: int) -> Session:
    return create_session(
        parent.owner,
        setup_of(parent),
        key=parent.key,
        tags=parent.tags,
        parent=parent,
        relation=Session.Relation.BRANCH,
        branched_after=after,
    )


def _inherit_states(branch: Session, parent: Session, shared: int) -> None:
    """Parts are matched by their place in their message, since system text may differ."""
    theirs, ours = _places(parent, shared), _places(branch, shared)
    chosen = Part.objects.filter(session=parent, message__number__lte=shared).exclude(
        state=State.AUTO
    )
    by_cause: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    matching = {number: ours.get(place) for place, number in theirs.items()}
    for number, *why in chosen.values_list(
        "number", "state", "state_by", "state_by_kind", "state_note"
    ):
        if match := matching[number]:
            by_cause[tuple(why)].append(match)
    for (state, by, kind, note), ids in by_cause.items():
        cause = Cause(Run.Kind.STATE, Actor(by, ActorKind(kind)), note)
        states = dict.fromkeys(find_parts(branch, part_ids=ids), State(state))
        run_plan(branch, cause, states=states)


def _places(session: Session, last: int) -> dict[tuple[int, int], int]:
    rows = Part.objects.filter(session=session, message__number__lte=last).order_by("number")
    first: dict[int, int] = {}
    return {
        (message, number - first.setdefault(message, number)): number
        for message, number in rows.values_list("message__number", "number")
    }


def _revise_system_text(session: Session, conversation: Conversation, actor: Actor) -> None:
    """A date or a setting that changed in the system text is an edit, not another conversation."""
    texts: dict[int, str] = {}
    held = conversation.messages[: session.message_count]
    for number, received in enumerate(held, 1):
        if not received.message.role.instructs:
            continue
        new = [part.text for part in received.message.parts if part.kind is Kind.TEXT]
        rows = Part.objects.filter(message__session=session, message__number=number, kind=Kind.TEXT)
        parts = list(rows.order_by("number"))
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    if texts:
        revise(session, texts, Cause(Run.Kind.EDIT, actor, RESENT))


def _sent(part: Part) -> str:
    """The text that the part's source last gave it. Sending that again leaves a hand edit alone."""
    text = part.text
    for revision in part.revisions.select_related("replaced_by").order_by("-number"):
        if revision.replaced_by.note == RESENT:
            break
        text = revision.text
    return text
