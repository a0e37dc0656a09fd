"""What the module of every dialect defines."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ctxgc.engine.layout.payload import Payload, PayloadEntry
from ctxgc.engine.values import Kind, Message
from ctxgc.formats.dialects.replies import ReplyReader
from ctxgc.formats.dialects.rounds import RoundJoiner
from ctxgc.formats.values import Json

HeaderPairs = list[tuple[bytes, bytes]]  # HTTP headers, with their names in lower case
# For `with_history`, on each message of a session that has had a purge: is it a reply that changed?
PURGED = "ctxgc.purged"


@dataclass(frozen=True, slots=True)
class Provider:
    """An upstream API. Dialects that are served at one base URL share a provider."""

    name: str  # as in /proxy/NAME/, and in the variables for its upstream and key
    label: str
    default_url: str
    proxy_path: str  # our path for the provider's base URL; other paths are relative to it
    models_path: str
    stateless_paths: tuple[str, ...]  # for other POSTs that reach nothing stored in the account
    key_header: Callable[[str], tuple[str, str]]
    required_headers: dict[str, str]  # for a request that ctxgc makes itself
    error_body: Callable[[Json, str | None], Json]  # from a type and message, and a code

    @property
    def key_variable(self) -> str:
        return f"CTXGC_{self.name.upper()}_API_KEY"


@dataclass(frozen=True, slots=True)
class References:
    """What a request expects the provider to hold, and so does not send."""

    keeps_reply: bool = False  # a later request may refer to the reply
    reply: str = ""  # the id of the earlier reply that it continues
    items: Sequence[str] = ()  # the ids of items from earlier replies
    resends: bool = False  # the client sends its whole history if it is told that this is lost


class DialectModule(Protocol):
    LABEL: str
    PROVIDER: Provider
    COLLECTED_PATH: str
    COUNTING_PATH: str  # where a request's tokens are counted, if anywhere
    BINDS_REASONING: bool  # its payload keeps stale signed reasoning, for `unbind_reasoning`

    def references(self, body: Json) -> References: ...
    def with_history(self, body: Json, earlier: Sequence[Json], tools: Sequence[Json]) -> Json:
        """The request in full, from the messages and tools of the history that it refers to."""

    def request_messages(self, body: Json) -> list[Any]: ...
    def group_items(self, items: Iterable[Any]) -> list[Any]:
        """The protocol's list as messages with a role. `request_body` reverses it."""

    def declared_tools(self, body: Json) -> list[Json]: ...
    def reply_tokens_of(self, request: Json) -> int: ...
    def read_message(self, raw: Any) -> Message: ...
    def block_kind(self, block: Any) -> Kind:
        """Of a reply's content block: a thought, a call, or else `TEXT`."""

    def render_messages(self, entries: Iterable[PayloadEntry]) -> list[Json]: ...
    def render_tools(self, tools: Sequence[Json]) -> list[Json]: ...
    def request_body(self, messages: list[Json]) -> Json: ...
    def render_payload(self, payload: Payload, tools: Sequence[Json]) -> Json: ...
    def with_payload(self, request: Json, payload: Payload) -> Json: ...
    def with_tools(self, body: Json, tools: Sequence[Json]) -> Json:
        """With more tools, which are in this dialect's form already."""

    def unbind_reasoning(self, request: Json, headers: HeaderPairs) -> HeaderPairs:
        """Edit the request in place so that stale reasoning is accepted. Returns its headers."""

    def broken_rules(self, body: Json) -> Iterator[str]: ...
    def reply_reader(self) -> ReplyReader: ...
    def round_joiner(self, hidden: Collection[str]) -> RoundJoiner: ...
