"""System messages that recur in mid-conversation. Only the newest copy of each has to stay."""

import re
from functools import lru_cache
from itertools import count, takewhile

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import HARNESS_BLOCK, joined_text, without_harness
from ctxgc.engine.order import in_client_order
from ctxgc.engine.plain_text import SCAN_CHARS
from ctxgc.engine.stubs import as_collected
from ctxgc.engine.values import Kind, Message, Reason, State

# Any other field may be a setting, which a later message does not repeat.
_PLAIN_FIELDS = frozenset({"role", "content", "name", "timestamp"})
# A number that is no part of a name, a path or a reference such as #12.
_NUMBER = re.compile(r"(?<![\w#/.,:-])\d+(?:[.,:/-]\d+)*(?![\w/-]|[.,:]\w)")
# Outside a harness's block a number may be the point of an instruction ("leave order 12 alone").
# Only what reads as a gauge or a clock is ignored there.
_GAUGE = re.compile(
    r"(?<![\w.,/])\d[\d.,/]{0,30}k?(?=(?: tokens|%| \w+)? (?:left|remaining|used|elapsed)\b)"
    r"|\b(?:usage|used|left|remaining|elapsed|(?:current|today's) (?:date|time)(?: is)?):? "
    r"\$?\d[\d.,:/TZ$-]*(?: \d\d:[\d:]+)?",
    re.IGNORECASE,
)
# Claude Code's reminder to use the to-do list ends with the list as it then stood.
_TODO_LIST = re.compile(
    r"Here are the existing (?:tasks|contents of your todo list):(?:\s+\[?#?\d+\. \[[^\n<]*)+"
)


def superseded_ids(heap: Heap) -> frozenset[int]:
    """The parts of the system messages of which newer ones repeat everything, whatever their fate.

    Leading system text is never among them, nor a message that the model has yet to see.
    """
    system = {message.id: message for message in heap.messages if message.role.is_system}
    leading = set(takewhile(system.__contains__, count(heap.inherited + 1)))  # a sub-agent's too
    leading.update(takewhile(system.__contains__, (m.id for m in in_client_order(heap).messages)))
    found: set[int] = set()
    newer: set[tuple[str, str, str]] = set()
    for id, message in reversed(system.items()):
        if id in leading or not (0 < heap.cursor.task_end < id and _is_plain(message)):
            continue
        parts = [part for part in message.parts if part.state is not State.PRUNED]
        said = {(message.role, message.author, each) for each in _statements(joined_text(parts))}
        pinned = any(part.state is State.PINNED for part in parts)
        if said and said <= newer and id < heap.cursor.assistant and not pinned:
            found.update(part.id for part in parts)
        newer |= said
    return frozenset(found)


def collect_superseded(heap: Heap) -> Heap:
    return heap.with_fates(dict.fromkeys(superseded_ids(heap), as_collected(Reason.REPEATED)))


def _is_plain(message: Message) -> bool:
    """Whether it is only text, and short enough to be loaded whole once it is collected."""
    texts = all(p.kind is Kind.TEXT and len(p.text) < 2 * SCAN_CHARS for p in message.parts)
    return texts and _PLAIN_FIELDS.issuperset(key for key, value in message.fields.items() if value)


@lru_cache(maxsize=1_024)
def _statements(text: str) -> frozenset[str]:
    """Each of a harness's blocks, and the text outside them, less what varies between copies."""
    text = _TODO_LIST.sub("", text)
    blocks = (_NUMBER.sub("0", block[0]) for block in HARNESS_BLOCK.finditer(text))
    rest = _GAUGE.sub(lambda gauge: re.sub(r"\d[\d.,]*", "0", gauge[0]), without_harness(text))
    return frozenset(filter(None, ("".join(each.split()) for each in (*blocks, rest))))
