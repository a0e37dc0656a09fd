"""A real server on loopback, and a client that takes little of the processor from it."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.releases import CTXGC, Installation


class Client:
    def __init__(self, port: int, headers: dict[str, str]) -> None:
        self.connection, self.headers = HTTPConnection("127.0.0.1", port, timeout=900), headers

    def ask(self, path: str, body: object = None) -> tuple[int, bytes]:
        method, content = "GET" if body is None else "POST", body
        if not isinstance(body, bytes | None):
            content = json.dumps(body).encode()
        try:
            self.connection.request(method, path, content, self.headers)
            self.response = self.connection.getresponse()
            return self.response.status, self.response.read()
        except OSError:
            self.connection.close()
            raise

    def ok(self, path: str, body: object = None) -> bytes:
        status, content = self.ask(path, body)
        assert status == 200, (status, content[:500])
        return content

    def timed(self, path: str) -> tuple[int, float]:
        """The status, and the milliseconds to the last byte."""
        start = time.perf_counter()
        status, _ = self.ask(path)
        return status, (time.perf_counter() - start) * 1000


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    cookie: str

    def console(self) -> Client:
        return Client(self.port, {"Cookie": self.cookie})

    def peak_megabytes(self) -> float:
        """Of its largest process."""
        peaks = (re.search(r"VmHWM:\s*(\d+)", text)[1] for text in self._of_each("status"))
        return max(map(int, peaks)) * 1024 / 1e6

    def processor_seconds(self) -> float:
        """Of all its processes. Linux gives each a clock, whose id follows from the process's."""
        return sum(time.clock_gettime((~pid << 3) | 2) for pid in self._pids())

    def wait_until_idle(self) -> None:
        """Until its background work, such as summaries, is done."""
        before = -1.0
        while (used := self.processor_seconds()) - before > 0.02:
            before = used
            time.sleep(1)

    def _pids(self) -> list[int]:
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return [self.pid, *map(int, children)]

    def _of_each(self, name: str) -> list[str]:
        return [Path(f"/proc/{pid}/{name}").read_text() for pid in self._pids()]


@contextmanager
def serving(store: Installation, processes: int = 1) -> Iterator[Server]:
    """Takes anything that has an `env`."""
    command = [*CTXGC, "serve", "--port", "0", "--processes", str(processes)]
    # Not in the checkout, whose code a server's child processes would import.
    options = {"env": store.env, "cwd": "/", "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            link = urlsplit(process.stdout.readline().strip())
            client = Client(link.port, {})
            client.ask(link.path)
            cookies = client.response.headers.get_all("Set-Cookie")
            client.connection.close()
            yield Server(process.pid, link.port, "; ".join(c.partition(";")[0] for c in cookies))
        finally:
            process.terminate()


def percentile(values: list[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(values)[-(-len(values) * percent // 100) - 1]
