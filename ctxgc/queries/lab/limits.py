"""Size limits for an experiment that is started from the console."""

from dataclasses import dataclass

MOST_POLICIES = 6
MOST_BUDGETS = 4
MOST_CONVERSATIONS = 100
MOST_MESSAGES = 50_000
MOST_TOKENS = 20_000_000
MOST_MESSAGES_EACH = 10_000
MOST_TOKENS_EACH = 3_000_000
MOST_BYTES = 100 * 2**20
MOST_WAITING = 10


@dataclass(slots=True)
class Room:
    conversations: int = 0
    messages: int = 0
    tokens: int = 0

    @property
    def full(self) -> bool:
        return self.conversations >= MOST_CONVERSATIONS

    def take(self, messages: int, tokens: int) -> str:
        """Add a conversation and return "", or return the reason why it does not fit."""
        if messages > MOST_MESSAGES_EACH or tokens > MOST_TOKENS_EACH:
            return (
                f"it has over {MOST_MESSAGES_EACH:,} messages or {MOST_TOKENS_EACH:,} tokens;"
                " `ctxgc replay` has no limit"
            )
        if self.messages + messages > MOST_MESSAGES or self.tokens + tokens > MOST_TOKENS:
            return (
                f"an experiment takes {MOST_MESSAGES:,} messages and {MOST_TOKENS:,} tokens in all"
            )
        self.conversations += 1
        self.messages += messages
        self.tokens += tokens
        return ""
