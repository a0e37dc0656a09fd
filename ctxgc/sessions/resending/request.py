"""A whole history as it arrives, from a proxied request or from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ctxgc.engine.values import Role
from ctxgc.formats.hash_chain import Identity, chain_fingerprints
from ctxgc.formats.values import ParsedConversation, ReceivedMessage
from ctxgc.models.token import Owner
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.setup import Setup


@dataclass(frozen=True)
class Resent:
    """A history, and who sends it under which key. With no key, its content identifies it."""

    owner: Owner
    key: str
    conversation: ParsedConversation
    identities: Sequence[Identity]
    setup: Setup
    actor: Actor
    title: str = ""
    parent: str | None = None  # the id of the session that an imported sub-agent belongs to
    parent_key: str = ""  # the key of the one that a live sub-agent belongs to
    columns: Mapping[str, object] = field(default_factory=dict)  # for a session that is new
    live: bool = True  # it is a request, and not a file
    observed: bool = False  # the request is forwarded untouched
    side_call: bool = False  # the client says that the request is no turn of the conversation
    answered: bool = False  # the last message is the provider's reply

    @property
    def messages(self) -> Sequence[ReceivedMessage]:
        return self.conversation.messages

    @cached_property
    def hashes(self) -> list[str]:
        return list(chain_fingerprints(each.fingerprint for each in self.identities))

    @cached_property
    def replies(self) -> list[int]:
        """The positions of the replies that the client itself has sent."""
        sent = self.identities[: len(self.identities) - self.answered]
        return [at for at, each in enumerate(sent) if each.role is Role.ASSISTANT]

    @cached_property
    def system_messages(self) -> dict[int, ReceivedMessage]:
        """By position."""
        positions = (at for at, each in enumerate(self.identities) if not each.digest)
        return {at: self.messages[at] for at in positions}
