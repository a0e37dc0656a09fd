"""The rate of each token, counted in this process: no turn waits on Redis or the database."""

import math

from ctxgc.errors import TooOften

MINUTE = 60
FEWEST_SWEPT = 1_000


class Rates:
    """A caller may use a minute's requests at once, and regains them evenly. For one thread."""

    def __init__(self) -> None:
        self._regained: dict[str, float] = {}  # when each caller will have all of them again
        self._sweep_at = FEWEST_SWEPT

    def __len__(self) -> int:
        return len(self._regained)

    def admit(self, caller: str, per_minute: int, now: float) -> None:
        owed = max(self._regained.get(caller, now) - now, 0) + MINUTE / per_minute
        if (wait := round(owed - MINUTE, 6)) > 0:
            seconds = math.ceil(wait)
            raise TooOften(
                f"the token is over its limit of {per_minute:,} requests a minute"
                f" (CTXGC_RATE_LIMIT); try again in {seconds} s",
                seconds,
            )
        self._regained[caller] = now + owed
        if len(self._regained) >= self._sweep_at:  # or made-up tokens would fill the memory
            self._regained = {key: at for key, at in self._regained.items() if at > now}
            self._sweep_at = max(FEWEST_SWEPT, 2 * len(self._regained))
