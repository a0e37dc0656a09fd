"""Telling Redis of new work from a thread of its own, so that no write waits if Redis hangs."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import connection

from ctxgc.outages import report_outage

logger = logging.getLogger(__name__)

_thread = ThreadPoolExecutor(1, thread_name_prefix="ctxgc-sender")
_waiting: set[Callable[[], None]] = set()


def send_soon(send: Callable[[], None]) -> None:
    """A send covers all work of its kind, so one that has yet to begin serves for the next too."""
    if send not in _waiting:
        _waiting.add(send)
        _thread.submit(_send, send)


def _send(send: Callable[[], None]) -> None:
    _waiting.discard(send)
    try:
        with closing(connection):
            send()
    except Exception as error:
        if not report_outage(error):
            logger.exception("The broker was not told of new work, which waits for the scheduler")
