"""Finding this data folder's server, starting one in the background, and stopping that."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.core.files import locks

from ctxgc.errors import Refused
from ctxgc.launch import live_files

WAIT_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    pid: int
    background: bool  # `ctxgc run` started it


def announced(url: str, *, background: bool) -> AbstractContextManager[Path]:
    """An address alone would not do: by now another program may have the port, and get the keys."""
    server = Server(url, os.getpid(), background)
    return live_files.publish(f"server-{server.pid}", asdict(server))


def save_server_url(url: str) -> None:
    (settings.DATA_FOLDER / "address").write_text(url)


def last_server_url() -> str:
    """Where this data folder was last served, if it ever was. That server may have stopped."""
    try:
        return (settings.DATA_FOLDER / "address").read_text().strip()
    except OSError:
        return ""


def running_servers() -> list[Server]:
    servers = [Server(**values) for values in live_files.read_all("server-")]
    return sorted(servers, key=lambda server: server.background)


def find_or_start_server() -> Server:
    with (settings.DATA_FOLDER / "start.lock").open("w") as lock:
        locks.lock(lock, locks.LOCK_EX)  # agents that start together share one server
        return next(iter(running_servers()), None) or _start()


def stop_server(server: Server) -> None:
    with suppress(ProcessLookupError):
        os.kill(server.pid, signal.SIGTERM)
    deadline = time.monotonic() + WAIT_SECONDS
    while server in running_servers():
        if time.monotonic() > deadline:
            raise Refused(f"the server, process {server.pid}, has not stopped yet")
        time.sleep(0.05)


def _start() -> Server:
    log = settings.DATA_FOLDER / "server.log"
    log.touch(mode=0o600)
    folders = {"CTXGC_HOME": settings.DATA_FOLDER, "CTXGC_WORKING_DIR": settings.WORKING_DIR}
    program = [sys.executable, "-c", "from ctxgc.management.cli import main; main()"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*program, "serve", "--background", "--no-link", "--port", str(_port())],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Not the agent's folder, from which Python would import.
            cwd=Path(__file__).parents[2],
            env=os.environ | {name: str(path) for name, path in folders.items() if path},
            start_new_session=True,  # the terminal's Ctrl-C and hang-up are not for it
        )
    deadline = time.monotonic() + WAIT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if servers := running_servers():
            return servers[0]
        time.sleep(0.05)
    process.terminate()
    cause = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("ctxgc: ")
    raise Refused(f"the server did not start: {cause or 'it took too long'} (see {log})")


def _port() -> int:
    """The last one, so that bookmarks work, or else any: an agent may want 8000 for its own use."""
    with suppress(OSError, ValueError):
        port = urlsplit(last_server_url()).port or 0
        socket.create_server(("127.0.0.1", port)).close()
        return port
    return 0
