"""Calls whose result has `status: "running"`. Later messages may send more results for them."""

from collections.abc import Iterable

from ctxgc.engine.values import Kind, Message, Part


def is_running(result: Part) -> bool:
    return result.kind is Kind.TOOL_RESULT and result.fields.get("status") == "running"


def has_failed(result: Part) -> bool:
    return bool(result.fields.get("is_error")) or result.fields.get("status") == "failed"


def continued_call(result: Part, earlier: Iterable[Message]) -> Part | None:
    """The call that this is a further result of, if it is still running and in the payload."""
    same = [p for m in earlier for p in m.parts if p.call_id == result.call_id and p.present]
    if not (same and is_running(same[-1])):
        return None
    return next((p for p in same if p.id == same[-1].group and p.kind is Kind.TOOL_CALL), None)
