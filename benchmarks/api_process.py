"""One release's API in a process of its own, with no server, socket or background work.

It uses only the public routes, so it can drive any release.
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


class ApiProcess:
    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process

    def ask(self, path: str, body: object = None) -> tuple[dict, float]:
        """The answer without its lists, and the milliseconds of processor that it took."""
        print(json.dumps([path, body]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def api_process(env: dict[str, str], token: str) -> Iterator[ApiProcess]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", __file__], env=env, **pipes) as process:
        print(token, file=process.stdin)
        yield ApiProcess(process)


def answer_requests() -> None:
    import django
    from django.test import Client

    package = "ctxgc.server" if find_spec("ctxgc.server") else "ctxgc"  # as in the first release
    os.environ["DJANGO_SETTINGS_MODULE"] = f"{package}.settings"
    django.setup()
    client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {input()}"})
    client.get("/api/v1/sessions")
    gc.freeze()  # as `ctxgc serve` has it
    gc.set_threshold(20_000)
    for line in sys.stdin:
        path, body = json.loads(line)
        method, content = ("GET", "") if body is None else ("POST", json.dumps(body))
        start = time.process_time()
        response = client.generic(method, f"/api/v1/{path}", content, "application/json")
        used = 1000 * (time.process_time() - start)
        assert response.status_code < 300, response.content[:500]
        answer = {k: v for k, v in response.json().items() if not isinstance(v, list)}
        print(json.dumps([answer, used]), flush=True)


if __name__ == "__main__":
    answer_requests()
