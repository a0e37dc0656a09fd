"""How long others wait while one client is busy: `python -m benchmarks.waits DATABASE [WORDS]`.

WORDS choose among the rows, and SCALE=0.1 makes each load a tenth as large.
docs/benchmarks.md gives the method.
"""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.proxy import CHAT, REPLY, provider, tool_round
from benchmarks.releases import CTXGC, Installation, installations
from benchmarks.server import Client, Server, serving

SCALE = float(os.environ.get("SCALE", "1"))
MAX_APPENDED = 10_000
PAUSE_SECONDS = 0.1  # between one bystander's requests


def small_messages() -> list[dict]:
    roles = itertools.cycle(("user", "assistant"))
    count = int(100_000 * SCALE) - 1
    return [
        {"role": next(roles), "content": f"Step {n} of the plan is done."} for n in range(count)
    ]


def tool_rounds(count: int, lines: int, start: int = 0) -> list[dict]:
    numbers = random.Random(start)
    rounds = (tool_round(CHAT, f"c{n}", numbers, lines) for n in range(start, start + count))
    return list(itertools.chain.from_iterable(rounds))


def large_history() -> list[dict]:
    return [
        {"role": "user", "content": "Make the tests pass."},
        *tool_rounds(int(5_400 * SCALE), 72),
    ]


class Site:
    """A running server, with one token for everyone."""

    def __init__(self, installation: Installation, server: Server) -> None:
        self.installation, self.server = installation, server
        token = installation.ctxgc("token", "create", "bench")
        self.headers = {"X-Ctxgc-Token": token, "Authorization": f"Bearer {token}"}

    def client(self, **headers: str) -> Client:
        own = {f"X-Ctxgc-{name}": value for name, value in headers.items()}
        return Client(self.server.port, self.headers | own)

    def session(self, **settings: int) -> str:
        return (
            "/api/v1/sessions/" + json.loads(self.client().ok("/api/v1/sessions", settings))["id"]
        )

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def bystanders(site: Site) -> dict:
    """Each makes one request when it is called."""
    session, numbers = site.session(), itertools.count()
    api, reader, agent, newcomer = (site.client() for _ in range(4))
    history = []

    def turn() -> None:
        del history[: len(history) * (len(history) > 40)]
        history.append({"role": "user", "content": f"Go on with step {next(numbers)}."})
        agent.ok(CHAT, {"model": "gpt-4.1", "messages": history})
        history.append(REPLY)

    def said() -> dict:
        return {"messages": [{"role": "user", "content": f"Begin task {next(numbers)}."}]}

    return {
        "proxied turn": turn,
        "new session": lambda: newcomer.ok(CHAT, {"model": "gpt-4.1", **said()}),
        "append": lambda: api.ok(f"{session}/messages", said()),
        "context": lambda: reader.ok(f"{session}/context"),
    }


def through_proxy(site: Site, messages: list[dict]):
    body = json.dumps({"model": "gpt-4.1", "messages": messages}).encode()
    return lambda: site.client(Budget="96000").ok(CHAT, body), len(body)


def through_api(site: Site, messages: list[dict]):
    session, starts = site.session(budget=96_000), range(0, len(messages), MAX_APPENDED)
    bodies = [json.dumps({"messages": messages[at : at + MAX_APPENDED]}).encode() for at in starts]
    send = site.client().ok
    return lambda: [send(f"{session}/messages", body) for body in bodies], sum(map(len, bodies))


def through_import(site: Site, messages: list[dict]):
    content = json.dumps({"messages": messages})

    def load() -> None:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            file.write(content)
            file.flush()
            command = [*CTXGC, "import", file.name, "--budget", "96000"]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.run(command, env=site.installation.env, check=True, **quiet)

    return load, len(content)


def collection(site: Site, _: list[dict]):
    """Turns through the proxy that take a history past a budget of 1,000,000."""
    budget = int(1_000_000 * SCALE)
    client, rounds = site.client(Budget=str(budget), Session="big"), budget // 600
    history = [{"role": "user", "content": "Make the tests pass."}, *tool_rounds(rounds, 28)]

    def turn() -> None:
        client.ok(CHAT, {"model": "gpt-4.1", "messages": history})
        history.extend([REPLY, {"role": "user", "content": "Go on."}])
        history.extend(tool_rounds(rounds // 50, 28, start=len(history)))

    def collected() -> bool:
        id = client.response.headers["X-Ctxgc-Session-Id"]
        return b'"collected"' in site.client().ok(f"/api/v1/sessions/{id}/parts?fate=collected")

    def load() -> None:
        while not collected():
            turn()

    turn()
    assert not collected()
    return load, len(json.dumps(history))


ROWS = {
    "Nothing": (lambda *_: (lambda: time.sleep(3), 0), list),
    "100,000 messages, proxy": (through_proxy, small_messages),
    "100,000 messages, API": (through_api, small_messages),
    "100,000 messages, import": (through_import, small_messages),
    "16 MB, proxy": (through_proxy, large_history),
    "16 MB, API": (through_api, large_history),
    "16 MB, import": (through_import, large_history),
    "A collection at 1,000,000": (collection, list),
}


def measure(site: Site, prepare, messages: list[dict]) -> str:
    others, waits, over = bystanders(site), defaultdict(list), threading.Event()
    for ask in [*others.values()] * 3:
        ask()
    # A first collection loads code.
    history = [{"role": "user", "content": "Warm up."}, *tool_rounds(300, 28, 10**6)]
    warm_up, _ = through_proxy(site, history)
    warm_up()
    load, size = prepare(site, messages)
    site.server.wait_until_idle()
    before = site.megabytes("VmRSS")

    def keep_asking(name: str) -> None:
        while not over.wait(PAUSE_SECONDS):
            start = time.perf_counter()
            others[name]()
            waits[name].append(1000 * (time.perf_counter() - start))

    with ThreadPoolExecutor(len(others)) as threads:
        asking, start = threads.map(keep_asking, others), time.perf_counter()
        try:
            load()
        finally:
            over.set()
        seconds = time.perf_counter() - start
        list(asking)
    longest = ", ".join(f"{name} {max(waits[name], default=0):.0f}" for name in others)
    growth = site.megabytes("VmHWM") - before
    return (
        f"{size / 1e6:.1f} MB in {seconds:.1f} s; the server grows by {growth:.0f} MB;"
        f" longest waits in ms: {longest}"
    )


def main(database: str, *words: str) -> None:
    """Each row has new databases and servers, so that its memory is its own."""
    with provider() as port:
        upstream = {"CTXGC_OPENAI_UPSTREAM": f"http://127.0.0.1:{port}/v1"}
        for name, (prepare, make) in ROWS.items():
            if " ".join(words) not in name:
                continue
            print(name)
            with installations(database, **upstream) as made:
                for each in made:
                    with ExitStack() as stack:
                        site = Site(each, stack.enter_context(serving(each)))
                        print(f"  {each.name}: {measure(site, prepare, make())}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["sqlite"])
