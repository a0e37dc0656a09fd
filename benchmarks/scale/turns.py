"""Many agents at once. A turn is an append, and then a request for the payload."""

import json
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from benchmarks.scale.conversations import Agent
from benchmarks.scale.server import Client, Server, percentile
from benchmarks.scale.stores import Store

AGENTS = 50
BUDGET = 16_000
# Each starts with a history of its own length, so that collections come at their usual rate.
EARLIER_TURNS = range(90, 90 + AGENTS)


def make_tokens() -> None:
    from ctxgc.accounts.tokens import create_token
    from ctxgc.accounts.users import get_or_create_admin

    for _ in range(AGENTS):
        print(create_token(get_or_create_admin(), f"agent-{secrets.token_hex(4)}", "agent")[1])


def take_turns(store: Store, server: Server, seconds: int, rate: int) -> None:
    """An agent that is behind its schedule goes on at once, and none has two turns under way."""
    agents = []
    for n, token in enumerate(store.call("turns", "make_tokens").split()):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        client, agent = Client(server.port, headers), Agent(1_000 + n)
        _, made = client.ask("/api/v1/sessions", {"budget": BUDGET, "model": "gpt-4o"})
        path, turns = f"/api/v1/sessions/{json.loads(made)['id']}", agent.turns()
        earlier = [message for turn in islice(turns, EARLIER_TURNS[n]) for message in turn]
        client.ask(f"{path}/messages", {"messages": agent.opening() + earlier})
        agents.append((client, path, turns))
    times, errors = [], []
    used, start = server.processor_seconds(), time.perf_counter()

    def work(n: int) -> None:
        client, path, turns = agents[n]
        due = start + n / rate
        while (began := max(due, time.perf_counter())) < start + seconds:
            time.sleep(max(0, began - time.perf_counter()))
            try:
                statuses = {client.ask(f"{path}/messages", {"messages": next(turns)})[0]}
                statuses.add(client.ask(f"{path}/context")[0])
                errors.extend(statuses - {200})
            except OSError as error:
                errors.append(type(error).__name__)
            times.append((time.perf_counter() - began) * 1000)
            due += AGENTS / rate

    with ThreadPoolExecutor(AGENTS) as pool:
        list(pool.map(work, range(AGENTS)))
    took, used = max(seconds, time.perf_counter() - start), server.processor_seconds() - used
    runs = sum(json.loads(client.ask(path)[1])["run_count"] for client, path, _ in agents)
    print(
        f"{len(times) / took:.0f} turns a second of {rate} asked for, {len(times):,} in all,"
        f" with {runs} runs; errors: {dict(Counter(errors)) or 'none'};"
        f" median {percentile(times, 50):.0f} ms,"
        f" 95th percentile {percentile(times, 95):.0f} ms;"
        f" {1000 * used / len(times):.1f} ms of the server's processor time a turn;"
        f" peak memory {server.peak_megabytes():.0f} MB",
        flush=True,
    )
