"""The largest write that a person can ask for. It is rolled back."""

import time

from django.db import transaction

from benchmarks.scale.sizes import LONG
from ctxgc.engine.values import State
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.state import set_state

MESSAGES = 40_000


@transaction.atomic
def prune_most() -> None:
    start = time.perf_counter()
    set_state(LONG, State.PRUNED, Actor("admin"), message_ids=range(3, 3 + MESSAGES))
    print(f"Pruning {MESSAGES:,} messages: {time.perf_counter() - start:.1f} s")
    transaction.set_rollback(True)
