"""Measures ctxgc at two sizes. docs/benchmarks.md gives the method."""

import argparse
import json
from pathlib import Path

from benchmarks.scale.pages import time_pages
from benchmarks.scale.server import serving
from benchmarks.scale.stores import DATABASES, stores
from benchmarks.scale.turns import AGENTS, take_turns

# Web processes, and turns a second. A server that falls behind has no telling latency.
LOADS = ((1, 40), (1, 100), (2, 100))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the data is built, or was: about 5 GB")
    add("--database", choices=DATABASES, help="default: both")
    add("--samples", type=int, default=20, help="of each page; 0 for none; default: %(default)s")
    add("--only", default="", metavar="PATTERN", help="the pages and searches with such a name")
    add("--seconds", type=int, default=20, help="of turns; 0 for none; default: %(default)s")
    add("--prune", action="store_true", help="also time pruning most of the long session")
    asked = parser.parse_args()
    for database in [asked.database] if asked.database else DATABASES:
        with stores(asked.folder.resolve(), database) as (small, large):
            if asked.samples:
                found = [
                    json.loads(store.call("addresses", "describe")) for store in (small, large)
                ]
                for store, each in zip((small, large), found, strict=True):
                    size, counts = store.bytes_on_disk(), each["counts"]
                    held = ", ".join(f"{count:,} {name}" for name, count in counts.items())
                    share = size / counts["messages"]
                    print(f"{store}: {held}; {size / 1e6:,.0f} MB, {share:,.0f} bytes a message")
                with serving(small) as first, serving(large) as second:
                    time_pages([first, second], found, asked.samples, asked.only)
                    print(f"Peak memory at the large size: {second.peak_megabytes():.0f} MB")
            for processes, rate in LOADS if asked.seconds else ():
                with serving(large, processes) as server:
                    print(f"\n{AGENTS} agents on {large}, with --processes {processes}:")
                    take_turns(large, server, asked.seconds, rate)
            if asked.prune:
                print(large.call("pruning", "prune_most"), end="")


main()
