"""Find what a provider would reject in a request, independently of the code that renders it."""

from collections.abc import Callable, Iterator

from ctxgc.formats.values import Json

# In one message: each call's id and arguments, and the ids that its results answer.
CallsAndResults = tuple[list[tuple[str, object]], list[str]]


def broken_rules(messages: list[Json], read: Callable[[Json], CallsAndResults]) -> Iterator[str]:
    if not any(message["role"] == "user" for message in messages):
        yield "it has no user message"
    seen: set[str] = set()
    waiting: set[str] = set()
    for message in messages:
        calls, results = read(message)
        if not waiting.issuperset(results):
            yield "a result has no call"
        waiting.difference_update(results)
        if waiting and message["role"] != "tool":
            yield "a call has no result"
            waiting.clear()
        for id, arguments in calls:
            if not id or id in seen:
                yield "a call has no id of its own"
            if not isinstance(arguments, dict):
                yield f"the arguments of call {id} are not a JSON object"
            seen.add(id)
            waiting.add(id)
    if waiting:
        yield "a call has no result"
