"""Size limits for an experiment that is started from the console."""

from dataclasses import dataclass

MAX_POLICIES = 6
MAX_BUDGETS = 4
MAX_CONVERSATIONS = 100
MAX_MESSAGES = 50_000
MAX_TOKENS = 20_000_000
MAX_MESSAGES_EACH = 10_000
MAX_TOKENS_EACH = 3_000_000
MAX_BYTES = 100 * 2**20
MAX_WAITING = 10
MAX_PROOF_TURNS = 500
MAX_REPLY_TOKENS = 32_000


@dataclass(slots=True)
class ExperimentQuota:
    conversations: int = 0
    messages: int = 0
    tokens: int = 0

    @property
    def full(self) -> bool:
        return self.conversations >= MAX_CONVERSATIONS

    def take(self, messages: int, tokens: int) -> str:
        """Add a conversation and return "", or return the reason why it does not fit."""
        if messages > MAX_MESSAGES_EACH or tokens > MAX_TOKENS_EACH:
            return (
                f"it has over {MAX_MESSAGES_EACH:,} messages or {MAX_TOKENS_EACH:,} tokens;"
                " `ctxgc replay` has no limit"
            )
        if self.messages + messages > MAX_MESSAGES or self.tokens + tokens > MAX_TOKENS:
            return f"an experiment takes {MAX_MESSAGES:,} messages and {MAX_TOKENS:,} tokens in all"
        self.conversations += 1
        self.messages += messages
        self.tokens += tokens
        return ""
