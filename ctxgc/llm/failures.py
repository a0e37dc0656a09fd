"""Errors from calling a model. Their messages are shown in the log."""

from ctxgc.errors import Refused


class ModelFailure(Refused):
    """A failed call that can be retried after `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class PermanentFailure(ModelFailure):
    """Retrying won't help until someone changes the configuration."""


class RequestRejected(PermanentFailure):
    """The endpoint found fault with this request, and may accept others."""


class RequestTooLarge(ModelFailure):
    """The request was too large for the model. A smaller batch may succeed."""


class PromptTruncated(RequestTooLarge):
    """The server answered after reading only `read` tokens of the prompt."""

    def __init__(self, sent: int, read: int) -> None:
        super().__init__(
            f"the endpoint read only {read:,} of the prompt's {sent:,} tokens; set its window"
        )
        self.read = read


class NoResponse(ModelFailure):
    """The request was sent and no answer came, so the provider may still charge for it."""


class CallCancelled(Exception):
    """The caller cancelled the call. This doesn't count against the endpoint."""
