"""A whole history as it arrives, from a proxied request or from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.values import Role
from ctxgc.formats.hash_chain import Identity, chain_fingerprints, unseen
from ctxgc.formats.values import ParsedConversation, ReceivedMessage
from ctxgc.models.token import Owner
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.setup import Setup


@dataclass(frozen=True, slots=True)
class Recalls:
    """A reply as the model gave it, where the client has got it without the proxy's tools."""

    before: Sequence[ReceivedMessage]  # earlier rounds, and their answers
    reply: ReceivedMessage  # the last round
    after: Sequence[ReceivedMessage]  # answers to any calls that it made beside the client's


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
    continues: str | None = None  # the id of its session, if it names one of that one's replies
    columns: Mapping[str, object] = field(default_factory=dict)  # for a session that is new
    live: bool = True  # it is a request, and not a file
    observed: bool = False  # the request is forwarded untouched
    side_call: bool = False  # the client says that the request is no turn of the conversation
    answered: bool = False  # the last message is the provider's reply
    from_payload: bool = False  # that reply was made from the payload as the session has it
    recalls: Recalls | None = None  # that went into that reply
    known_hashes: Sequence[str] = ()  # the start of `hashes`, if it has been worked out

    @property
    def messages(self) -> Sequence[ReceivedMessage]:
        return self.conversation.messages

    @cached_property
    def hashes(self) -> list[str]:
        known = self.known_hashes
        new = (each.fingerprint for each in self.identities[len(known) :])
        return [*known, *chain_fingerprints(new, known[-1] if known else "")]

    def to_store(self, at: int) -> list[tuple[ReceivedMessage, tuple[str, Identity]]]:
        """What is stored for the message at this position, each with its hashes."""
        own = (self.hashes[at], self.identities[at])
        if not (self.recalls and at == len(self.identities) - 1):
            return [(self.messages[at], own)]
        # The reply is known by the hashes of the one that the client will send back.
        return [
            *((r, (self.hashes[at - 1], unseen(r.message.role))) for r in self.recalls.before),
            (self.recalls.reply, own),
            *((r, (self.hashes[at], unseen(r.message.role))) for r in self.recalls.after),
        ]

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
