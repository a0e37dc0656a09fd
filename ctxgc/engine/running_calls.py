"""Calls whose result has `status: "running"`. Later messages may send more results for them."""

from collections.abc import Sequence

from ctxgc.engine.values import Kind, Message, Part


def is_running(result: Part) -> bool:
    return result.kind is Kind.TOOL_RESULT and result.fields.get("status") == "running"


def has_failed(result: Part) -> bool:
    return bool(result.fields.get("is_error")) or result.fields.get("status") == "failed"


class CallIndex:
    """The payload's parts by their call id. It reads the messages only if a result has no call."""

    def __init__(self, messages: Sequence[Message]) -> None:
        """The caller may go on appending to `messages`."""
        self._messages, self._read = messages, 0
        self._newest: dict[str, Part] = {}
        self._calls: dict[int, Part] = {}

    def continued_call(self, result: Part) -> Part | None:
        """The call that this is a further result of, if it is still running and in the payload."""
        for part in (p for m in self._messages[self._read :] for p in m.parts if p.present):
            self._newest[part.call_id] = part
            if part.kind is Kind.TOOL_CALL:
                self._calls[part.id] = part
        self._read = len(self._messages)
        last = self._newest.get(result.call_id)
        call = self._calls.get(last.group) if last and is_running(last) else None
        return call if call and call.call_id == result.call_id else None
