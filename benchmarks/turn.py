"""The time of a turn and of a collection: `python benchmarks/turn.py FOLDER`.

The folder has recorded runs, which are joined into histories of each length. docs/benchmarks.md
gives the method.
"""

import gc
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice

import django
from recordings import as_langchain, langchain, print_table, read_runs, trim

BUDGET = 96_000
LENGTHS = (1_000, 10_000, 50_000)
COMPARED = 10_000
TURNS = 600


def turns_of(runs):
    """Each assistant message with all that follows it."""
    turns = []
    for run in runs:
        for received in run.messages:
            if received.message.role == "assistant":
                turns.append([received])
            elif turns and not received.message.role.is_system:
                turns[-1].append(received)
    return turns


def history(opening, turns, length):
    """Every history ends on the same turns, so that only its length differs."""
    earlier, chosen, count = cycle(reversed(turns)), [], len(opening)
    while count < length:
        chosen.append(next(earlier))
        count += len(chosen[-1])
    return [*opening, *(received for turn in reversed(chosen) for received in turn)]


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return result, 1000 * (time.perf_counter() - start)


def main(runs):
    from ctxgc.accounts.users import get_or_create_admin
    from ctxgc.engine.values import Dialect
    from ctxgc.formats.messages import read_messages
    from ctxgc.formats.render import render_history
    from ctxgc.ops.migrate import prepare_database
    from ctxgc.sessions.append import append
    from ctxgc.sessions.lookups import batches
    from ctxgc.sessions.payload import next_payload
    from ctxgc.sessions.setup import Setup, create_session

    def add(id, messages):
        append(id, read_messages(messages, Dialect.OPENAI))

    def send(id):
        context = next_payload(id)
        context.render()
        return context.session.run_count

    prepare_database()
    turns = turns_of(runs)
    opening = read_messages([{"role": "user", "content": "Go on with the work."}], Dialect.OPENAI)
    sessions, runs_so_far = {}, {}
    for length in LENGTHS:
        id = sessions[length] = create_session(get_or_create_admin(), Setup(budget=BUDGET)).id
        for batch in batches(history(opening, turns, length)):
            append(id, batch)
        runs_so_far[length] = next_payload(id).session.run_count
    theirs = [as_langchain(r.message) for r in history(opening, turns, COMPARED) if langchain]

    gc.freeze()  # the benchmark's own data is no part of a server's work
    gc.set_threshold(20_000)  # as `ctxgc serve` has it
    times, collecting, trims = defaultdict(list), defaultdict(list), []
    for turn in islice(cycle(turns), TURNS):
        messages = render_history(turn, {}, Dialect.OPENAI, Dialect.OPENAI)["messages"]
        for length, id in sessions.items():
            (_, adding), (count, sending) = timed(add, id, messages), timed(send, id)
            times[length].append(adding + sending)
            if count != runs_so_far[length]:
                collecting[length].append(adding)
            runs_so_far[length] = count
        if langchain:
            theirs += [as_langchain(received.message) for received in turn]
            trims.append(timed(trim, theirs, BUDGET, "approximate")[1])

    medians = {length: statistics.median(times[length]) for length in LENGTHS}
    rows = [
        [
            f"{length:,}",
            f"{medians[length]:.1f} ms",
            f"{medians[length] / medians[LENGTHS[0]]:.2f}",
            f"{statistics.mean(times[length]):.1f} ms",
            f"{statistics.median(collecting[length] or [0]):.0f} ms",
            f"{max(collecting[length], default=0):.0f} ms of {len(collecting[length])}",
        ]
        for length in LENGTHS
    ]
    heading = ["Messages", "Median turn", "Against 1,000", "Mean, with collections"]
    print_table([*heading, "Median append that collects", "Slowest"], rows)
    if langchain:
        trimming = statistics.median(trims)
        print(
            f"trim_messages at {COMPARED:,} messages: {trimming:.0f} ms."
            f" A turn takes {medians[COMPARED] / trimming:.2f} of that."
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("CTXGC_")]:
            del os.environ[name]
        os.environ.update(CTXGC_HOME=home, DJANGO_SETTINGS_MODULE="ctxgc.server.settings")
        django.setup()
        main(read_runs(sys.argv[1]))
