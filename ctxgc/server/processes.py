"""Runs uvicorn, in this process or in supervised children.

A child imports this before Django is set up, so it can't import models.
"""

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

from ctxgc.llm.catalogue import preload
from ctxgc.threads import tune_for_short_work

_UVICORN_OPTIONS: dict[str, Any] = {
    "lifespan": "on",
    "ws": "none",  # whatever is installed, so that the proxy can answer an attempt with 426
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "timeout_keep_alive": 75,  # longer than clients keep a connection, so they close it first
    "timeout_graceful_shutdown": 5,
}


def web_server(listener: socket.socket, processes: int) -> Callable[[], None]:
    """Return a function that serves until SIGTERM. The signal is handled from this call on."""
    if processes > 1:
        _share_metrics()
        config = uvicorn.Config(
            f"{__name__}:child_application",
            factory=True,
            workers=processes,
            # Long, so that a slow child isn't killed. One that dies mid-check is noticed late.
            timeout_worker_healthcheck=30,
            **_UVICORN_OPTIONS,
        )
        return Multiprocess(config, [listener]).run
    from ctxgc.server.asgi import application  # a supervisor does not need to import it

    _tune_python()
    server = uvicorn.Server(uvicorn.Config(application, **_UVICORN_OPTIONS))
    # Handles a SIGTERM that comes before uvicorn's handler is installed, and the one that uvicorn
    # raises again after it stops, when the Celery worker still has to shut down.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    return lambda: server.run([listener])


def _share_metrics() -> None:
    """Create the folder through which the child processes share Prometheus metrics.

    In memory if it can be: a process that writes to a mapped file on a full disk is killed.
    """
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="ctxgc-", dir=memory)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def child_application() -> Any:
    from ctxgc.server.asgi import application

    _tune_python()
    threading.Thread(target=_exit_with_parent, name="ctxgc-parent", daemon=True).start()
    return application


def _tune_python() -> None:
    preload("gpt-5")
    gc.freeze()  # or each full pass would go through all that has been loaded
    tune_for_short_work()


def _exit_with_parent() -> None:
    """Otherwise a killed supervisor's children would keep the port, and block a restart."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
