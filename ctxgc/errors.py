"""Errors whose text is written for the person who caused them."""


def join_places(*places: str) -> str:
    """Such as "a.json, line 3", from the outermost place inward. Any may be empty."""
    return ", ".join(filter(None, places))


class Refused(Exception):
    """The request was understood and not carried out. Nothing has changed."""


class BadInput(Refused):
    """Invalid input. `place` says where the fault is, such as a field's name."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place

    def within(self, outer: str) -> "BadInput":
        """The same error with `outer`, such as a file's name, put before its place."""
        return BadInput(self.cause, join_places(outer, self.place))


class Unauthenticated(Refused):
    """The caller gave no token, or one that is not valid."""


class SignInFailed(Refused):
    """The sign-in provider is down, refused, or gave an answer that can't be trusted."""


class Forbidden(Refused):
    """The caller's role does not allow it."""


class NotFound(Refused):
    """The thing does not exist, or the caller may not know that it does."""


class Busy(Refused):
    """A long write has claimed the session."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"a long write to session {session_id} is under way; try again soon")
        self.session_id = session_id


class HistoryNeeded(Refused):
    """The caller sent only what is new, and has to send its whole history."""


class HttpOnly(Refused):
    """The caller asked for a WebSocket."""


class Purged(Refused):
    """The input was purged earlier, and may not be stored again."""


class TooBig(Refused):
    """Input that is over a stated limit."""


class TooDeep(BadInput):
    """JSON that is nested beyond the stated limit."""


class TooOften(Refused):
    """The caller is over a rate limit, and may try again after `seconds`."""

    def __init__(self, cause: str, seconds: int) -> None:
        super().__init__(cause)
        self.seconds = seconds
