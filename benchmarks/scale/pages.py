"""Timing pages and searches. The two sizes take turns, so that noise falls on both alike."""

import re
from collections import defaultdict

from benchmarks.server import Server, percentile

AIMS = {"pages": 150, "searches": 200}  # milliseconds
MAX_GROWTH = 2
# A route that is only for writes, or a page that the admin does not offer.
NOT_OFFERED = (403, 405)


def time_pages(servers: list[Server], found: list[dict], samples: int, only: str) -> None:
    clients = [server.console() for server in servers]
    for kind, aim in AIMS.items():
        names = [name for name in found[-1][kind] if re.search(only, name)]
        times = defaultdict(lambda: [[] for _ in clients])
        for _ in range(1 + samples):  # the first is to warm up
            for name in list(names):
                for size, client in enumerate(clients):
                    status, milliseconds = client.timed(found[size][kind][name])
                    if status in NOT_OFFERED:
                        names.remove(name)
                        break
                    if status >= 400:
                        raise SystemExit(f"{found[size][kind][name]} answered {status}")
                    times[name][size].append(milliseconds)
        _report(kind, aim, {name: [each[1:] for each in times[name]] for name in names})


def _report(kind: str, aim: int, times: dict[str, list[list[float]]]) -> None:
    print(f"\n{kind.capitalize()}: median and 95th percentile, small and large, in ms; growth")
    misses = 0
    for name, (small, large) in sorted(times.items(), key=lambda row: -percentile(row[1][1], 95)):
        figures = [percentile(each, percent) for each in (small, large) for percent in (50, 95)]
        growth = figures[3] / figures[1]
        missed = ["time"] * (max(figures) > aim) + ["growth"] * (growth > MAX_GROWTH)
        misses += bool(missed)
        note = f"  MISSES {' and '.join(missed)}" if missed else ""
        print(*(f"{figure:5.0f}" for figure in figures), f"{growth:5.1f}  {name}{note}")
    print(f"{len(times) - misses} of {len(times)} meet both aims", flush=True)
