"""Tools that the provider runs itself. A result may arrive several replies after its call."""

from collections.abc import Sequence

from ctxgc.engine.values import Kind, Message, Part, Role


def is_call(part: Part) -> bool:
    return part.kind is Kind.OPAQUE and bool(part.call_id and part.tool)


def is_result(part: Part) -> bool:
    return part.kind is Kind.OPAQUE and bool(part.call_id) and not part.tool


def running_calls(messages: Sequence[Message]) -> list[Part]:
    """The hosted calls of the current turn that have no result yet."""
    calls: list[Part] = []
    answered: set[str] = set()
    for message in reversed(messages):
        if message.role is Role.USER and not message.only_results:
            break
        for part in reversed(message.parts):
            if is_result(part):
                answered.add(part.call_id)
            elif is_call(part) and part.call_id not in answered:
                calls.append(part)
    return calls


def call_answered_by(parts: Sequence[Part], earlier: Sequence[Message]) -> Part | None:
    """The call in an earlier message that one of these parts is the result of."""
    ids = {part.call_id for part in parts if is_result(part)}
    ids -= {part.call_id for part in parts if is_call(part)}
    calls = running_calls(earlier) if ids else []
    return next((call for call in calls if call.call_id in ids and call.present), None)
