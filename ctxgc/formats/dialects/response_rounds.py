"""The `RoundJoiner` for the Responses API."""

from collections.abc import Collection

from ctxgc.formats.dialects.response_items import is_client_call, type_of
from ctxgc.formats.dialects.rounds import RoundJoiner
from ctxgc.formats.values import Json

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesJoiner(RoundJoiner):
    def __init__(self, hidden: Collection[str]) -> None:
        super().__init__(hidden)
        self._output: list[Json] = []  # what the client has got of the rounds that have ended
        self._first_id: Json = {}  # a stream keeps the id that it opened with
        self._sequence: int | None = None  # the number of the client's next event

    def _start_round(self) -> None:
        super()._start_round()
        self._done: list[Json] = []

    def _rewrite(self, event: Json) -> Json | None:
        if self.continues or (shown := self._shown_event(event)) is None:
            return None
        if not isinstance(number := event.get("sequence_number"), int):
            return shown
        number = number if self._sequence is None else self._sequence
        self._sequence = number + 1
        return {**shown, "sequence_number": number}

    def _shown_event(self, event: Json) -> Json | None:
        if event.get("type") == "response.output_item.done":
            self._done.append(event["item"])
        if isinstance(event.get("response"), dict):
            return self._with_shown_response(event, event["response"])
        index, item = event.get("output_index"), event.get("item")
        if index is None:
            return None if item and self._hides(item) else event
        if item and index not in self._indexes:
            skipped = list(self._indexes.values()).count(None)
            shown = len(self._output) + index - skipped
            self._indexes[index] = None if self._hides(item) else shown
        index = self._indexes.get(index, len(self._output) + index)
        return None if index is None else {**event, "output_index": index}

    def _with_shown_response(self, event: Json, response: Json) -> Json | None:
        if not self._first_id and "id" in response:
            self._first_id = {"id": response["id"]}
        if event.get("type") not in LAST_EVENTS:
            return None if self.round else {**event, "response": self._without_tools(response)}
        self.may_continue &= event["type"] == "response.completed"
        # Some servers leave the items out of the last event.
        joined = self.join({**response, "output": response.get("output") or self._done})
        return None if self.continues else {**event, "response": joined | self._first_id}

    def join(self, body: Json) -> Json:
        for item in body["output"]:
            if is_client_call(item) or type_of(item) == "mcp_approval_request":
                self._calls.append(self._hides(item))
            self._output += [] if self._hides(item) else [item]
        self.may_continue &= body.get("status") in ("completed", None)
        self._end(normally=True)
        return {**self._without_tools(body), "output": self._output[:]}

    def _hides(self, item: Json) -> bool:
        return type_of(item) == "function_call" and item.get("name") in self.hidden

    def _without_tools(self, holder: Json) -> Json:
        """A response repeats the request's tools, and a namespace has tools of its own."""
        if not isinstance(tools := holder.get("tools"), list):
            return holder
        shown = [self._without_tools(t) for t in tools if t.get("name") not in self.hidden]
        return {**holder, "tools": shown}
