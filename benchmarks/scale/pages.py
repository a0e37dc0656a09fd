"""Timing pages and searches. The two sizes take turns, so that noise falls on both alike."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.server import Client, Server, percentile

# A route that is only for writes, or a page that the admin does not offer.
NOT_OFFERED = (403, 405)


def time_pages(
    servers: list[Server], found: list[dict], samples: int, only: str, database_pid: int | None
) -> None:
    for kind in ("pages", "searches"):
        names = [name for name in found[-1][kind] if re.search(only, name)]
        times = defaultdict(lambda: [[] for _ in servers])
        for _ in range(1 + samples):  # the first is to warm up
            for name in list(names):
                for server, own, taken in zip(servers, found, times[name], strict=True):
                    status, *figures = _fetch(server, own, kind, name, database_pid)
                    if status in NOT_OFFERED:
                        names.remove(name)
                        break
                    if status >= 400:
                        raise SystemExit(f"{own[kind][name]} answered {status}")
                    taken.append(figures)
        _report(kind, {name: [each[1:] for each in times[name]] for name in names})


def _fetch(
    server: Server, found: dict, kind: str, name: str, database_pid: int | None
) -> tuple[int, float, float]:
    """The status, the wait, and the processor time of the server and the database, in ms."""
    cookie = found["cookies"].get(name.rpartition(", in ")[2], server.cookie)
    client = Client(server.port, {"Cookie": cookie})
    before, database = server.processor_seconds(), _seconds_by_child(database_pid)
    status, waited = client.timed(found[kind][name])
    used = server.processor_seconds() - before
    used += sum(now - database.get(pid, 0) for pid, now in _seconds_by_child(database_pid).items())
    client.connection.close()
    return status, waited, used * 1000


def _seconds_by_child(parent: int | None) -> dict[int, float]:
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text() if parent else ""
    seconds = {}
    for pid in map(int, children.split()):
        with suppress(OSError):  # it has just ended
            seconds[pid] = time.clock_gettime((~pid << 3) | 2)
    return seconds


def _report(kind: str, times: dict[str, list[list[list[float]]]]) -> None:
    print(f"\n{kind.capitalize()}, in ms, small and then large: the median wait, its 95th")
    print("percentile, and that of the processor time")
    for name, sizes in times.items():
        for samples in sizes:
            waits, used = map(list, zip(*samples, strict=True))
            figures = percentile(waits, 50), percentile(waits, 95), percentile(used, 95)
            print(*(f"{figure:5.0f}" for figure in figures), end="  ")
        print(name, flush=True)
