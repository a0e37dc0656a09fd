"""What the proxy adds to a request: `python -m benchmarks.proxy [WORDS OF A ROW'S NAME]`.

docs/benchmarks.md gives the method.
"""

import json
import random
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.releases import installations
from benchmarks.server import Client, Server, serving

CHAT, MESSAGES = "/proxy/openai/v1/chat/completions", "/proxy/anthropic/v1/messages"
CHUNK_BYTES = 16_384
WARM_UP = 3
REPLY = {"role": "assistant", "content": "Done."}


class Provider(BaseHTTPRequestHandler):
    """Answers at once, and without parsing. A path that ends in `?event=N` gets N megabytes."""

    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        kind, reply = "application/json", {"choices": [{"message": REPLY}]}
        if "messages" in self.path:
            reply = {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}
        body = json.dumps(reply).encode()
        if megabytes := self.path.partition("?event=")[2]:
            image = {"type": "image_url", "image_url": {"url": "A" * int(megabytes) * 10**6}}
            event = {"choices": [{"delta": {"images": [image]}, "finish_reason": "stop"}]}
            kind, body = (
                "text/event-stream",
                f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode(),
            )
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        for at in range(0, len(body), CHUNK_BYTES):
            self.wfile.write(body[at : at + CHUNK_BYTES])
            self.wfile.flush()
            time.sleep(0.002 * bool(at))  # as over a network, so that they arrive apart

    def log_message(self, *_) -> None:
        pass


@contextmanager
def provider() -> Iterator[int]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def tool_round(path: str, name: str, numbers: random.Random, lines: int) -> list[dict]:
    arguments = {"path": f"src/file_{name}.py"}
    text = "\n".join(
        f'    value_{numbers.randrange(999)} = load("item", {k})' for k in range(lines)
    )
    if path == MESSAGES:
        call = {"type": "tool_use", "id": name, "name": "read", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": name, "content": text}
        said = {"type": "text", "text": "Reading."}
        return [
            {"role": "assistant", "content": [said, call]},
            {"role": "user", "content": [result]},
        ]
    function = {"name": "read", "arguments": json.dumps(arguments)}
    call = {"id": name, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "Reading.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": text},
    ]


def agent_setup(tool_count: int) -> tuple[list[dict], dict]:
    """The system message and the tools that a coding agent sends with every request."""
    argument = {"type": "string", "description": "What this argument is for. " * 4}
    function = {
        "description": "Use this tool when the work calls for it.\n" * 30,
        "parameters": {"type": "object", "properties": dict.fromkeys("abcdef", argument)},
    }
    functions = ({"name": f"tool_{n}", **function} for n in range(tool_count))
    tools = [{"type": "function", "function": each} for each in functions]
    return [{"role": "system", "content": "Follow the project's rules.\n" * 400}], {"tools": tools}


def requests(path: str, rounds: int, lines: int, turns: int, tools: int = 0) -> Iterator[bytes]:
    """A long history, and then each next turn. Anthropic's have a cache marker at the end."""
    numbers = random.Random(rounds)
    messages, declared = agent_setup(tools) if tools else ([], {})
    messages.append({"role": "user", "content": f"Make the {rounds + tools} tests pass."})
    for n in range(rounds):
        messages += tool_round(path, f"c{n}", numbers, lines)
    fields = (
        {"model": "gpt-4.1"} if path == CHAT else {"model": "claude-sonnet-4-5", "max_tokens": 99}
    )
    for turn in range(WARM_UP + turns):
        block = {"type": "text", "text": f"Next, step {turn}."}
        marked = block | {"cache_control": {"type": "ephemeral"}} if path == MESSAGES else block
        last = {"role": "user", "content": [marked]}
        yield json.dumps({**fields, **declared, "messages": [*messages, last]}).encode()
        messages += [{"role": "user", "content": [block]}, REPLY]


def measure(server: Server, client: Client, path: str, body: bytes) -> tuple[float, float]:
    """The milliseconds to the last byte, and those of the server's processor."""
    used, start = server.processor_seconds(), time.perf_counter()
    client.ok(path, body)
    return 1000 * (time.perf_counter() - start), 1000 * (server.processor_seconds() - used)


def turns(proxies, upstream: int, budget: int, path: str, *shape: int):
    """The releases and the provider itself get each request in turn. `shape` is for `requests`."""
    samples = {name: [] for name in proxies}
    direct, plain, straight = [], [], Client(upstream, {})
    clients = {
        name: Client(server.port, {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": str(budget)})
        for name, (server, token) in proxies.items()
    }
    for turn, body in enumerate(requests(path, *shape)):
        for name, (server, _) in proxies.items():
            samples[name].append(measure(server, clients[name], path, body))
            if turn < WARM_UP:
                server.wait_until_idle()
        start = time.perf_counter()
        straight.ok(path, body)
        direct.append(1000 * (time.perf_counter() - start))
        start = time.process_time()
        json.dumps(json.loads(body)).encode()
        plain.append(1000 * (time.process_time() - start))
    parsing = statistics.median(plain)
    print(f"  {len(body) / 1e6:.2f} MB; Python's json reads and writes it in {parsing:.1f} ms")
    for name, (server, _) in proxies.items():
        waited, used = map(statistics.median, zip(*samples[name][WARM_UP:], strict=True))
        print(
            f"  {name}: adds {waited - statistics.median(direct):.1f} ms, takes {used:.1f} ms of"
            f" processor; peak memory so far {server.peak_megabytes():.0f} MB",
            flush=True,
        )


def events(proxies, _upstream: int) -> None:
    for name, (server, token) in proxies.items():
        client, used = Client(server.port, {"X-Ctxgc-Token": token}), []
        for size in (1, 1, 4, 10):  # the first warms up
            body = {"stream": True, "messages": [{"role": "user", "content": f"Draw {len(used)}"}]}
            used.append(
                measure(server, client, f"{CHAT}?event={size}", json.dumps(body).encode())[1]
            )
        print(f"  {name}: {', '.join(f'{ms:.0f}' for ms in used[1:])} ms of processor", flush=True)


ROWS = {
    "A turn at 32,000 tokens": (turns, 96_000, CHAT, 75, 32, 60),
    "The same, with system text and tools": (turns, 96_000, CHAT, 75, 32, 60, 20),
    "A large turn": (turns, 200_000, CHAT, 600, 72, 30),
    "A large turn, Anthropic": (turns, 200_000, MESSAGES, 600, 72, 30),
    "Ten times the size": (turns, 200_000, CHAT, 6_000, 72, 8),
    "One event of 1, 4 and 10 MB": (events,),
}


def main(words: str) -> None:
    with ExitStack() as stack:
        port = stack.enter_context(provider())
        url = f"http://127.0.0.1:{port}"
        upstreams = {"CTXGC_OPENAI_UPSTREAM": f"{url}/v1", "CTXGC_ANTHROPIC_UPSTREAM": url}
        proxies = {
            each.name: (stack.enter_context(serving(each)), each.ctxgc("token", "create", "bench"))
            for each in stack.enter_context(installations(**upstreams))
        }
        for name, (row, *arguments) in ROWS.items():
            if words in name:
                print(name)
                row(proxies, port, *arguments)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
