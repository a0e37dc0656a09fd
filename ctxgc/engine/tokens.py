"""Token counts, offline."""

import math
import re
import sys
from dataclasses import dataclass

import toktok

from ctxgc.engine.values import Kind, Part

# OpenAI's chat framing: three tokens and the role for a message, three to prime the reply.
MESSAGE_TOKENS = 4
PRIMING_TOKENS = 3
# No provider documents how it frames a call; this errs on the high side of OpenAI's usage reports.
CALL_TOKENS = 8

SURROGATE = re.compile("[\ud800-\udfff]")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, so that the text can be encoded and sent."""
    try:
        text.isascii() or text.encode()  # far quicker than a search
    except UnicodeEncodeError:
        return SURROGATE.sub("\ufffd", text)
    return text


@dataclass(frozen=True, slots=True)
class TokenMeter:
    """Counts tokens with a public vocabulary. `scale` corrects for a model that uses another."""

    encoding: str = "o200k_base"
    scale: float = 1.0

    def count(self, text: str) -> int:
        # `truncate` also returns the count, without the 40 µs that `batch_count` takes to set up.
        count: int = toktok.truncate(replace_surrogates(text), sys.maxsize, self.encoding)[1]
        return math.ceil(count * self.scale)

    def count_as(self, part: Part, text: str) -> int:
        """The cost of `text` when it is sent in this part's place."""
        framing = CALL_TOKENS + self.count(part.tool) if part.kind is Kind.TOOL_CALL else 0
        return self.count(text) + framing

    def count_part(self, part: Part) -> int:
        return self.count_as(part, part.text) + part.body_tokens

    def head(self, text: str, tokens: int) -> str:
        """The longest start of the text that fits."""
        limit = max(0, int(tokens / self.scale))
        head: str = toktok.truncate(replace_surrogates(text[: limit * 16]), limit, self.encoding)[0]
        return head

    def tail(self, text: str, tokens: int) -> str:
        """An end of the text that fits, nearly the longest."""
        text = text[-tokens * 16 :] if tokens > 0 else ""
        while (size := self.count(text)) > tokens and text:
            text = text[len(text) - len(text) * tokens // size :]
        return text
