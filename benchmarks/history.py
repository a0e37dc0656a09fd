"""The history page and search, against the first release: `python -m benchmarks.history FOLDER`.

The folder has long conversations. docs/benchmarks.md gives the method.
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.releases import Installation, installations
from benchmarks.scale.conversations import MARK, Agent, own_word
from benchmarks.scale.queries import QUERIES
from benchmarks.scale.sizes import LONG_MESSAGES
from benchmarks.server import Server, percentile, serving


def write_long_session(path: Path) -> None:
    agent = Agent(0)
    messages = islice(chain(agent.opening(), chain.from_iterable(agent.turns())), LONG_MESSAGES)
    path.write_text(json.dumps({"messages": list(messages)}).replace(MARK, own_word(7)))


def addresses(installation: Installation, folder: Path, long: Path) -> dict[str, list[str]]:
    """Imports the sessions. Gives each row of the table, and the addresses that it stands for."""

    def pages(path: Path, budget: str) -> list[str]:
        imported = installation.ctxgc("import", str(path), "--budget", budget, "--json")
        return [f"/sessions/{each['id']}/" for each in json.loads(imported)["sessions"]]

    return {
        "History: the conversations": pages(folder, "96000"),
        f"History: {LONG_MESSAGES:,} messages": pages(long, "32000"),
        **{f"Search: {name}": [f"/search/?{urlencode(q)}"] for name, q in QUERIES.items()},
    }


def time_row(servers: list[Server], paths: list[list[str]], samples: int) -> list[list[float]]:
    """For each server: the median, the 95th percentile, and its own mean processor time."""
    clients, times = [server.console() for server in servers], [[] for _ in servers]
    for client, own in zip(clients, paths, strict=True):
        for path in own:
            client.ok(path)
    before = [server.processor_seconds() for server in servers]
    for n in range(samples):
        for client, own, taken in zip(clients, paths, times, strict=True):
            taken.append(client.timed(own[n % len(own)])[1])
    used = [s.processor_seconds() - start for s, start in zip(servers, before, strict=True)]
    return [
        [percentile(taken, 50), percentile(taken, 95), 1000 * seconds / samples]
        for taken, seconds in zip(times, used, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.history", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    parser.add_argument("--samples", type=int, default=24, help="default: %(default)s")
    asked = parser.parse_args()
    with ExitStack() as stack:
        long = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "long.json"
        write_long_session(long)
        installed = stack.enter_context(installations(asked.database))
        rows = [addresses(each, asked.folder, long) for each in installed]
        servers = [stack.enter_context(serving(each)) for each in installed]
        for server in servers:
            server.wait_until_idle()
        names = " and then ".join(each.name for each in installed)
        print(f"Median, 95th percentile and processor time in ms, for {names}; their ratios")
        for name in rows[0]:
            figures = time_row(servers, [own[name] for own in rows], asked.samples)
            ratios = (f"{new / old:5.2f}" for old, new in zip(figures[0], figures[-1], strict=True))
            print(*(f"{each:5.0f}" for each in chain(*figures)), *ratios, name, flush=True)


if __name__ == "__main__":
    main()
