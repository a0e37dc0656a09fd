"""Bringing a lost fact back."""

from ctxgc.actions.actor import Actor
from ctxgc.actions.state import set_state
from ctxgc.engine.values import State
from ctxgc.models import Fact, Run
from ctxgc.queries.facts import origin_of


def restore_fact(fact: Fact, actor: Actor) -> tuple[int, Run | None]:
    """Pins the part that has it. Returns that part's id, and the run."""
    part, note = origin_of(fact), f"Restores {fact.name}, lost in run {fact.run.number}"
    return part, set_state(fact.run.session_id, State.PINNED, actor, part_ids=[part], note=note)
