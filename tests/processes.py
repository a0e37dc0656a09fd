"""Real processes for tests: started on loopback, and stopped by their own handle."""

import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
CTXGC = [sys.executable, str(ROOT / "manage.py")]


def environment(home, **extra):
    inherited = {**os.environ, "CTXGC_HOME": str(home)}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process compiles the product again
    return inherited | extra


def attempt(home, *arguments, program=CTXGC, **extra):
    return subprocess.run(
        [*program, *map(str, arguments)],
        env=environment(home, **extra),
        cwd=home.parent,
        capture_output=True,
        text=True,
        timeout=120,
    )


def run(home, *arguments, **options):
    done = attempt(home, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def started(home, *arguments, program=CTXGC, stderr=None, **extra):
    command = [*program, *map(str, arguments)]
    with subprocess.Popen(
        command,
        env=environment(home, **extra),
        cwd=home.parent,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def eventually(check, seconds=60):
    """The first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def browser():
    """An HTTP client that keeps cookies and goes through no proxy."""
    return urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )


def status(url):
    try:
        return browser().open(url, timeout=30).status
    except urllib.error.HTTPError as error:
        return error.code
