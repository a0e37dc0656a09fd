"""The recording of a reply, which its client does not wait for if another writer is in the way."""

import asyncio
import threading
from collections.abc import Sequence

# How long the end of a reply is held back while its recording waits for another writer.
MAX_LOCK_WAIT_SECONDS = 0.1

_late: dict[threading.Event, str] = {}  # each with the last hash of its request


class Recording:
    def __init__(self) -> None:
        self.has_lock = False  # it waits for no other writer any more
        self.late = False  # the client has the reply already

    async def wait_unless_blocked(self, task: asyncio.Task[None], request_hash: str) -> None:
        await asyncio.wait([task], timeout=MAX_LOCK_WAIT_SECONDS)
        if self.has_lock or task.done():
            await asyncio.shield(task)
            return
        self.late = True
        _late[done := threading.Event()] = request_hash
        task.add_done_callback(lambda _: done.set())
        task.add_done_callback(lambda _: _late.pop(done))


def wait_for_late_replies(hashes: Sequence[str]) -> None:
    """For the request that follows one. In another process, it brings the reply itself."""
    for done, hash in list(_late.items()):
        if hash in hashes:
            done.wait()
