"""The web server, in this process or in several that this one looks after."""

import atexit
import gc
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

_OPTIONS: dict[str, Any] = {
    "lifespan": "on",
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "timeout_keep_alive": 75,  # longer than clients keep a connection, so they close it first
    "timeout_graceful_shutdown": 5,
}


def web_server(listener: socket.socket, processes: int) -> Callable[[], None]:
    """What serves until it is told to stop. From now on, SIGTERM tells it."""
    if processes > 1:
        _share_metrics()
        config = uvicorn.Config(
            f"{__name__}:child_application",
            factory=True,
            workers=processes,
            # On a busy machine, slow is not hung. But one that dies as it is asked takes this long.
            timeout_worker_healthcheck=30,
            **_OPTIONS,
        )
        return Multiprocess(config, [listener]).run
    from ctxgc.asgi import application  # which a process that only looks after others can spare

    _shorten_pauses()
    server = uvicorn.Server(uvicorn.Config(application, **_OPTIONS))
    # For a signal that comes before uvicorn listens for it, and for the one that uvicorn
    # raises again once it has stopped: the worker has yet to stop then.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    return lambda: server.run([listener])


def _share_metrics() -> None:
    """Gives the children a folder in which to add up their requests.

    In memory if it can be: a process that writes to a mapped file on a full disk is killed.
    """
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="ctxgc-", dir=memory)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def child_application() -> Any:
    from ctxgc.asgi import application

    _shorten_pauses()
    threading.Thread(target=_end_with_parent, name="ctxgc-parent", daemon=True).start()
    return application


def _shorten_pauses() -> None:
    """Python's own collector stops every request. This has it run seldom, and skip the modules."""
    gc.freeze()
    gc.set_threshold(20_000)


def _end_with_parent() -> None:
    """Or the children of one that was killed would keep its port from its successor."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
