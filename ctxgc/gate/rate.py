"""The rate limit per token, counted per process so that no request waits on Redis or SQL."""

import math

from ctxgc.errors import TooOften

MINUTE = 60
MIN_CLEANUP_SIZE = 1_000


class RateLimiter:
    """A token bucket per caller, which holds a minute's requests. Not thread-safe."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}  # when each caller's bucket will be full again
        self._cleanup_size = MIN_CLEANUP_SIZE

    def __len__(self) -> int:
        return len(self._full_at)

    def admit(self, caller: str, per_minute: int, now: float) -> None:
        refill_seconds = max(self._full_at.get(caller, now) - now, 0) + MINUTE / per_minute
        if (wait := round(refill_seconds - MINUTE, 6)) > 0:
            seconds = math.ceil(wait)
            raise TooOften(
                f"the token is over its limit of {per_minute:,} requests a minute"
                f" (CTXGC_RATE_LIMIT); try again in {seconds} s",
                seconds,
            )
        self._full_at[caller] = now + refill_seconds
        if len(self._full_at) >= self._cleanup_size:  # or made-up tokens would fill the memory
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
            self._cleanup_size = max(MIN_CLEANUP_SIZE, 2 * len(self._full_at))
