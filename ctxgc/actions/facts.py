"""Restore a lost fact to the payload."""

import re

from ctxgc.actions.actor import Actor
from ctxgc.actions.state import set_state
from ctxgc.engine.values import State
from ctxgc.models import Fact, Run
from ctxgc.queries.facts import find_source_part

# The note contains the fact, so a purge needs a pattern to find it there.
RESTORE_NOTE = "Restores {name}, lost in run {run}"
NAME_IN_NOTE = re.compile(r"(?<=\ARestores ).+(?=, lost in run \d+\Z)")


def restore_fact(fact: Fact, actor: Actor) -> tuple[int, Run | None]:
    """Pin the part that contains the fact. Return that part's id, and the run."""
    part, note = find_source_part(fact), RESTORE_NOTE.format(name=fact.name, run=fact.run.number)
    return part, set_state(fact.run.session_id, State.PINNED, actor, part_ids=[part], note=note)
