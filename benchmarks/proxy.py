"""The time that the proxy adds to a request, and what many slow streams do to the console.

python benchmarks/proxy.py
"""

import asyncio
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import httpx2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

ROUNDS, RESULT_LINES = 75, 36  # about 32,000 tokens, in 151 messages
SAMPLES = 100
STREAMS, STREAM_SECONDS = 100, 12
CTXGC = [sys.executable, "-c", "from ctxgc.management.cli import main; main()"]
REPLY = {"role": "assistant", "content": "Done."}


async def complete(request: Request) -> Response:
    async def slowly() -> AsyncIterator[str]:
        for _ in range(STREAM_SECONDS * 5):
            yield 'data: {"choices": [{"delta": {"content": "word "}}]}\n\n'
            await asyncio.sleep(0.2)
        yield "data: [DONE]\n\n"

    if json.loads(await request.body()).get("stream"):
        return StreamingResponse(slowly(), media_type="text/event-stream")
    return JSONResponse({"choices": [{"message": REPLY}]})


@contextmanager
def provider() -> Iterator[str]:
    app = Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0), backlog=2 * STREAMS) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def ctxgc(upstream: str) -> Iterator[httpx2.Client]:
    """A client that has a token and is signed in to the console."""
    with tempfile.TemporaryDirectory() as home:
        env = {k: v for k, v in os.environ.items() if not k.startswith("CTXGC_")}
        env |= {"CTXGC_HOME": home, "CTXGC_OPENAI_UPSTREAM": upstream}
        token = subprocess.check_output([*CTXGC, "token", "create", "bench"], env=env, text=True)
        serve = [*CTXGC, "serve", "--port", "0"]
        with subprocess.Popen(serve, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = httpx2.URL(server.stdout.readline().strip())
                headers = {"X-Ctxgc-Token": token.strip()}
                with httpx2.Client(base_url=link.join("/"), headers=headers, timeout=120) as client:
                    client.get(link)
                    yield client
            finally:
                server.terminate()


def history(seed: int) -> list[dict]:
    numbers = random.Random(seed)
    messages = [{"role": "user", "content": f"Task {seed}: make the tests pass."}]
    for n in range(ROUNDS):
        function = {"name": "read", "arguments": json.dumps({"path": f"src/file_{n}.py"})}
        call = {"id": f"c{n}", "type": "function", "function": function}
        lines = (
            f"    value_{numbers.randrange(999)} = load(item, {k})" for k in range(RESULT_LINES)
        )
        messages.append({"role": "assistant", "content": "Reading.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": "\n".join(lines)})
    return messages


def milliseconds(client: httpx2.Client, method: str, url: str, content: str = "") -> float:
    start = time.perf_counter()
    client.request(method, url, content=content).raise_for_status()
    return (time.perf_counter() - start) * 1000


def added_time(client: httpx2.Client, upstream: str) -> None:
    """Each request is a new turn of a conversation that the proxy knows, as an agent's are."""
    direct, proxied = [], []
    for seed in range(SAMPLES // 10):
        messages = history(seed)
        for turn in range(11):
            body = json.dumps({"model": "gpt-4o", "messages": messages})
            through = milliseconds(client, "POST", "/proxy/openai/v1/chat/completions", body)
            if turn:  # the first request brings the whole history
                proxied.append(through)
                direct.append(milliseconds(client, "POST", f"{upstream}/chat/completions", body))
            messages += [REPLY, {"role": "user", "content": f"Next, step {turn}."}]
    token = {"Authorization": f"Bearer {client.headers['X-Ctxgc-Token']}"}
    tokens = client.get("/api/v1/sessions", headers=token).json()["sessions"][0]["tokens"]
    direct_ms, proxied_ms = statistics.median(direct), statistics.median(proxied)
    print(f"A request of {tokens:,} tokens, median of {SAMPLES}:")
    print(
        f"  direct {direct_ms:.1f} ms, proxied {proxied_ms:.1f} ms ({proxied_ms / direct_ms:.1f}x)"
    )
    print(f"  added {proxied_ms - direct_ms:.1f} ms")


async def console_under_streams(client: httpx2.Client) -> None:
    def page() -> float:
        return statistics.median(milliseconds(client, "GET", "/") for _ in range(20))

    async def stream(http: httpx2.AsyncClient, n: int) -> None:
        body = {
            "model": "gpt-4o",
            "stream": True,
            "messages": [{"role": "user", "content": str(n)}],
        }
        async with http.stream("POST", "/proxy/openai/v1/chat/completions", json=body) as response:
            started.release()
            assert (await response.aread()).endswith(b"[DONE]\n\n")

    started, limits = asyncio.Semaphore(0), httpx2.Limits(max_connections=STREAMS)
    options = {"base_url": client.base_url, "headers": client.headers, "timeout": 120}
    async with httpx2.AsyncClient(limits=limits, **options) as http:
        streams = asyncio.gather(*(stream(http, n) for n in range(STREAMS)))
        async with asyncio.timeout(60):
            for _ in range(STREAMS):
                await started.acquire()
        busy = await asyncio.to_thread(page)
        await streams
    idle = page()
    print(f"The overview, median of 20: {idle:.0f} ms idle, {busy:.0f} ms during {STREAMS} streams")
    print(f"  ({busy / idle:.1f}x)")


if __name__ == "__main__":
    with provider() as url, ctxgc(url) as signed_in:
        added_time(signed_in, url)
        asyncio.run(console_under_streams(signed_in))
