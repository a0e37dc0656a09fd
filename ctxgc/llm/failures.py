"""The ways in which asking a model goes wrong. Each says its cause in words for the log."""

from ctxgc.errors import Refused


class Failure(Refused):
    """It may work if it is tried again, though not before `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Permanent(Failure):
    """Trying again is pointless until someone has changed something."""


class TooLarge(Failure):
    """A smaller batch may succeed."""


class Truncated(TooLarge):
    """The server answered after reading only `read` tokens of the prompt."""

    def __init__(self, sent: int, read: int) -> None:
        super().__init__(
            f"the endpoint read only {read:,} of the prompt's {sent:,} tokens; set its window"
        )
        self.read = read


class Unanswered(Failure):
    """The request was sent and no answer came, so the provider may still charge for it."""


class Abandoned(Exception):
    """The caller stopped waiting. That is no fault of the endpoint's."""
