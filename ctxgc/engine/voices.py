"""Who each part comes from, whatever role it arrived in."""

import re
from collections.abc import Iterable
from enum import Enum

from ctxgc.engine.values import Kind, Message, Part, Role


class Voice(Enum):
    PERSON = "person"
    ACTION = "action"  # the agent's calls and code
    REMARK = "remark"  # the agent's prose beside those
    REPLY = "reply"  # its prose in a message that does nothing else
    OUTPUT = "output"


_OUTPUT_START = re.compile(
    r".{0,80}<[\w-]+>"
    r"|\s*(<[\w-]+[ >]|[\[{]\s*[\[{\"]|Traceback \(|\[?(observation|(tool|function|command|code"
    r"|execution)[ _](result|output|response)s?|output|result|exit ?code|stdout|stderr)"
    r"\b.{0,40}[:\]])",
    re.IGNORECASE,
)
_ACTION = re.compile(r"^\s*(```|~~~|<[\w=-]+>|Action:)", re.MULTILINE)


def voices(messages: Iterable[Message]) -> dict[int, Voice]:
    """Each part's voice. Some agents act in plain text and get their output in user messages."""
    found: dict[int, Voice] = {}
    acted = True  # unknown: the messages may start anywhere
    for message in messages:
        if message.role is Role.ASSISTANT:
            actions = {part.id: part.kind for part in message.parts if _acts(part)}
            for part in message.parts:
                aside = actions or part.kind is Kind.THOUGHT
                prose = Voice.REMARK if aside else Voice.REPLY
                found[part.id] = Voice.ACTION if part.id in actions else prose
            acted = Kind.TEXT in actions.values()
            continue
        relayed = acted and not message.task and _OUTPUT_START.match(message.parts[0].text[:200])
        for part in message.parts:
            output = relayed or part.kind is Kind.TOOL_RESULT
            found[part.id] = Voice.OUTPUT if output else Voice.PERSON
    return found


def _acts(part: Part) -> bool:
    return part.kind is Kind.TOOL_CALL or bool(_ACTION.search(part.text[:20_000]))
