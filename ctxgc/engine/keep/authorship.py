"""Who wrote each part, whatever role it arrived in. Structure decides, so any language works."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from itertools import groupby, pairwise

from ctxgc.engine.values import Fate, Kind, Message, Part, Role


class Voice(Enum):
    PERSON = "person"
    ACTION = "action"  # the agent's calls, native or written as text
    REMARK = "remark"  # the agent's text beside its calls, and its thoughts
    REPLY = "reply"  # an agent's message with no call, which ends a turn
    OUTPUT = "output"  # of a tool, or of the harness that runs the agent


# A tag that is not listed is taken for the person's own markup.
HARNESS_BLOCK = re.compile(
    r"<((?:system|ide|environment|local-command|session|turn)[-_][\w-]+|bash-std(?:out|err)"
    r"|command-message|(?:task|subagent)[-_]notification|user-prompt-submit-hook)"
    r"(?: [^>\n]*)?>.*?</\1>",
    re.DOTALL,
)
# Blocks that Cline adds to a user message with no tag around them.
HARNESS_NOTICE = re.compile(
    r"\s*(# task_progress|# TODO LIST UPDATE REQUIRED|\[ERROR\] You did not use a tool)"
)
# Cline and its relatives wrap what the person typed, even inside a tool's result.
TYPED_BLOCK = re.compile(r"<(user_message|feedback|answer)>(.*?)</\1>", re.DOTALL)
# Claude Code's summary of messages that the history still has.
COMPACTION = "This session is being continued from a previous conversation"
_TEXT_ACTION = re.compile(r"^\s*(```|~~~|<[\w=-]+>|Action:)", re.MULTILINE)
_TEXT_OUTPUT = re.compile(
    r"\s*(<[\w-]+[ >].*</[\w-]+>\s*\Z|[\[{]\s*[\[{\"].*[\]}]\s*\Z|.{0,200}<output>|diff --git "
    r"|\[[\w ]+(for [^\n]*)?\] Result:|\[?(observation|(tool|function|command|code|execution)[ _]"
    r"(result|output|response)s?|output|result|exit ?code|stdout|stderr)\b[^\n]{0,40}[:\]])",
    re.IGNORECASE | re.DOTALL,
)


def voices_by_part(messages: Sequence[Message]) -> dict[int, Voice]:
    """Who wrote each part, by part id.

    An agent without native tool calls writes them as text, and gets the output as user messages.
    """
    native = any(part.kind is Kind.TOOL_CALL for message in messages for part in message.parts)
    pairs = () if native else pairwise(messages)
    output_ids = {later.id for earlier, later in pairs if _is_output(earlier, later)}
    found: dict[int, Voice] = {}
    for message in messages:
        if message.role is Role.ASSISTANT:
            # Once several text actions got output, assume that others like them are actions too.
            likely = len(output_ids) > 2 and _acts_in_text(message)
            in_text = message.id + 1 in output_ids or likely
            found |= _assistant_speakers(message, in_text)
            continue
        for _, grouped in groupby(message.parts, lambda part: part.block):
            block = list(grouped)
            output = message.id in output_ids or block[0].kind is Kind.TOOL_RESULT
            text = joined_text(block)
            output = output or (text.startswith(COMPACTION) and not message.task)
            output = output or bool(HARNESS_NOTICE.match(text))
            output = output or (bool(text.strip()) and not without_harness(text))
            found |= {part.id: Voice.OUTPUT if output else Voice.PERSON for part in block}
    return found


@lru_cache(maxsize=256)
def without_harness(text: str) -> str:
    """Remove the blocks that an agent harness injects, such as <system-reminder>."""
    return (HARNESS_BLOCK.sub("", text) if "</" in text else text).strip()


def joined_text(parts: Sequence[Part]) -> str:
    """Join the parts into their original text. A part loaded without text gives its stub."""
    if len(parts) == 1:
        return parts[0].text or parts[0].placement.stub
    blocks = groupby(parts, lambda part: part.block)
    return "\n".join("".join(p.text or p.placement.stub for p in block) for _, block in blocks)


def _assistant_speakers(message: Message, in_text: bool) -> dict[int, Voice]:
    actions = {
        part.id
        for part in message.parts
        if part.kind is Kind.TOOL_CALL or (in_text and _TEXT_ACTION.search(part.text[:20_000]))
    }
    other = Voice.REMARK if actions else Voice.REPLY
    found = {p.id: Voice.REMARK if p.kind is Kind.THOUGHT else other for p in message.parts}
    return found | dict.fromkeys(actions, Voice.ACTION)


def _acts_in_text(message: Message) -> bool:
    texts = (part.text[:20_000] for part in message.parts if part.kind is Kind.TEXT)
    return message.role is Role.ASSISTANT and any(map(_TEXT_ACTION.search, texts))


def _is_output(earlier: Message, message: Message) -> bool:
    if message.role is not Role.USER or message.task:
        return False
    if message.parts[0].fate is Fate.MASKED and not message.parts[0].text:
        return True
    if earlier.id + 1 == message.id and not _acts_in_text(earlier):
        return False
    text = joined_text(message.parts)
    ends = text if len(text) < 2_000 else text[:1_000] + text[-1_000:]
    return bool(_TEXT_OUTPUT.match(ends)) and not TYPED_BLOCK.search(ends)
