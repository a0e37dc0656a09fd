"""Fifty agents at once over the API: `python -m benchmarks.agents [sqlite|postgresql]`.

A turn is an append, and then a request for the payload. docs/benchmarks.md gives the method.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from benchmarks.releases import installations
from benchmarks.scale.conversations import Agent
from benchmarks.server import Client, Server, percentile, serving

AGENTS, BUDGET, SECONDS = 50, 16_000, 15
# Each starts with a history of its own length, so that collections come at their usual rate.
EARLIER_TURNS = range(90, 90 + AGENTS)


def take_turns(server: Server, token: str) -> str:
    """Each agent starts a turn as soon as its last one is answered."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    agents, times = [], []
    for n in range(AGENTS):
        client, agent = Client(server.port, headers), Agent(1_000 + n)
        made = client.ok("/api/v1/sessions", {"budget": BUDGET, "model": "gpt-4o"})
        path, turns = f"/api/v1/sessions/{json.loads(made)['id']}", agent.turns()
        earlier = [message for turn in islice(turns, EARLIER_TURNS[n]) for message in turn]
        client.ok(f"{path}/messages", {"messages": agent.opening() + earlier})
        agents.append((client, path, turns))

    def work(client: Client, path: str, turns) -> None:
        while (began := time.perf_counter()) < start + SECONDS:
            client.ok(f"{path}/messages", {"messages": next(turns)})
            client.ok(f"{path}/context")
            times.append((time.perf_counter() - began) * 1000)

    server.wait_until_idle()
    used, start = server.processor_seconds(), time.perf_counter()
    with ThreadPoolExecutor(AGENTS) as pool:
        list(pool.map(work, *zip(*agents, strict=True)))
    took, used = time.perf_counter() - start, server.processor_seconds() - used
    return (
        f"{len(times) / took:.0f} turns a second, {1000 * used / len(times):.1f} ms of the"
        f" server's processor each, 95th percentile {percentile(times, 95):.0f} ms"
    )


if __name__ == "__main__":
    for database in sys.argv[1:] or ("sqlite", "postgresql"):
        with installations(database) as releases:
            for processes in (1, 2):
                for release in releases:
                    token = release.ctxgc("token", "create", f"agents-{processes}")
                    with serving(release, processes) as server:
                        result = take_turns(server, token)
                    print(
                        f"{database}, {processes} processes, {release.name}: {result}", flush=True
                    )
