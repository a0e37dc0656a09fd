"""Measures ctxgc at two sizes. docs/benchmarks.md gives the method."""

import argparse
import json
from pathlib import Path

from benchmarks.scale.pages import time_pages
from benchmarks.scale.stores import DATABASES, stores
from benchmarks.server import serving


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the data is built, or was: about 5 GB")
    add("--database", choices=DATABASES, help="default: both")
    add("--samples", type=int, default=20, help="of each page; 0 for none; default: %(default)s")
    add("--only", default="", metavar="PATTERN", help="the pages and searches with such a name")
    add("--prune", action="store_true", help="also time pruning most of the long session")
    add("--index", action="store_true", help="also time storing turns' search entries")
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
                    for server in (first, second):
                        server.wait_until_idle()
                    database_pid = large.cluster.process.pid if large.cluster else None
                    time_pages([first, second], found, asked.samples, asked.only, database_pid)
                    print(f"Peak memory at the large size: {second.peak_megabytes():.0f} MB")
            if asked.index:
                for store in (small, large):
                    print(store, store.call("indexing", "index_turns"), end="")
            if asked.prune:
                print(large.call("pruning", "prune_most"), end="")


main()
