"""Bringing a lost fact back."""

import re

from ctxgc.actions.actor import Actor
from ctxgc.actions.state import set_state
from ctxgc.engine.values import State
from ctxgc.models import Fact, Run
from ctxgc.queries.facts import origin_of

# The note names the fact, so a purge has to know it again.
NOTE = "Restores {name}, lost in run {run}"
NAME_IN_NOTE = re.compile(r"(?<=\ARestores ).+(?=, lost in run \d+\Z)")


def restore_fact(fact: Fact, actor: Actor) -> tuple[int, Run | None]:
    """Pins the part that has it. Returns that part's id, and the run."""
    part, note = origin_of(fact), NOTE.format(name=fact.name, run=fact.run.number)
    return part, set_state(fact.run.session_id, State.PINNED, actor, part_ids=[part], note=note)
