"""Running the agent in the foreground, and ending as it did."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ctxgc.errors import Refused


def run_agent(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns its status, which is negative if a signal ended it."""
    try:
        # What the shell opened for it, as in `<(…)`, stays open. Python's own files are closed.
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise Refused(f"can't run {command[0]}: {error.strerror}") from None

    def forward(number: int, _: object) -> None:
        # The terminal has sent these to the agent too, and a second Ctrl-C often means "quit".
        if not (number in (signal.SIGINT, signal.SIGQUIT) and _in_foreground()):
            process.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
    before = {number: signal.signal(number, forward) for number in numbers}
    try:
        return process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
