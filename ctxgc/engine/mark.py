"""Marking: what each passage and name in the heap is worth to the agent's next turns."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum

from ctxgc.engine.depth import remaining_depth
from ctxgc.engine.heap import Heap
from ctxgc.engine.names import names_in
from ctxgc.engine.prose import prose
from ctxgc.engine.secrets import redact
from ctxgc.engine.values import Kind, Message, Part, Role, State

PASSAGE_WORDS = 6

# A passage counts for more each time the agent writes it, and for less as turns go by.
DECAY = 0.985
EXPIRED_FACTOR = 0.8
# The most that being quoted adds to each passage of an output, and the quotes that earn half.
QUOTED_WEIGHT = 0.3
QUOTES_FOR_HALF = 10


class Voice(Enum):
    """Who a part comes from."""

    PERSON = "person"
    ACTION = "action"  # the agent's calls and code
    REMARK = "remark"  # the agent's prose
    OUTPUT = "output"


PASSAGE_WEIGHTS = {Voice.PERSON: 2.0, Voice.ACTION: 1.0, Voice.REMARK: 0.4, Voice.OUTPUT: 0.1}
NAME_WEIGHTS = {Voice.PERSON: 2.0, Voice.ACTION: 1.0, Voice.REMARK: 1.0, Voice.OUTPUT: 0.1}
# What a person said stays true for much longer than what a tool printed.
PERSON_DECAY = 0.998

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]|\w+")
_OUTPUT_START = re.compile(
    r"\s*(<[\w-]+[ >]|[\[{]\s*[\[{\"]|Traceback \(|\[?(observation|(tool|function|command|code"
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
            for part in message.parts:
                acts = part.kind is Kind.TOOL_CALL or _ACTION.search(part.text[:20_000])
                found[part.id] = Voice.ACTION if acts else Voice.REMARK
            acted = any(
                found[part.id] is Voice.ACTION and part.kind is Kind.TEXT for part in message.parts
            )
            continue
        relayed = acted and not message.task and _OUTPUT_START.match(message.parts[0].text[:200])
        for part in message.parts:
            output = relayed or part.kind is Kind.TOOL_RESULT
            found[part.id] = Voice.OUTPUT if output else Voice.PERSON
    return found


def passages_in(text: str) -> frozenset[int]:
    """Runs of words, as numbers that are the same in every process.

    Bare numbers are skipped, so that a numbered listing matches the code that it shows.
    """
    words = [zlib.crc32(w.encode()) for w in _WORD.findall(text) if not w.isdigit()]
    if len(words) < PASSAGE_WORDS:
        return frozenset([zlib.crc32(text.encode())])
    return frozenset(map(hash, zip(*(words[i:] for i in range(PASSAGE_WORDS)), strict=False)))


class Marks:
    """The worth of everything in a heap, less what has been taken into the payload so far."""

    def __init__(self, heap: Heap, backlog: range = range(0)) -> None:
        """Of the messages in `backlog`, only what a person wrote is marked."""
        self.voices = voices(heap.messages)
        self.passages: dict[int, frozenset[int]] = {}
        self.names: dict[int, set[str]] = {}
        self.freshness: dict[int, float] = {}
        self.name_weights: defaultdict[str, float] = defaultdict(float)
        self._weights: defaultdict[int, float] = defaultdict(float)
        self._taken: set[int] = set()
        for message, part in heap.walk():
            skipped = message.id in backlog and self.voices[part.id] is not Voice.PERSON
            if part.state is not State.PRUNED and not skipped:
                self._mark(heap, message, part)
        self._follow_quotes(heap)

    def _mark(self, heap: Heap, message: Message, part: Part) -> None:
        text, voice = prose(part), self.voices[part.id]
        passages = self.passages[part.id] = passages_in(text)
        names = self.names[part.id] = names_in(redact(text))
        decay = PERSON_DECAY if voice is Voice.PERSON else DECAY
        freshness = decay ** (heap.cursor.turn - message.turn)
        left = remaining_depth(part, message, heap.cursor.turn, heap.policy)
        if left is not None and left <= 0:
            freshness *= EXPIRED_FACTOR
        self.freshness[part.id] = freshness
        weight, weights = PASSAGE_WEIGHTS[voice] * freshness, self._weights
        for passage in passages:
            weights[passage] += weight
        for name in names:
            self.name_weights[name] += NAME_WEIGHTS[voice] * freshness

    def _follow_quotes(self, heap: Heap) -> None:
        """An agent that has copied some of an output is likely to want the rest of it."""
        written: dict[int, float] = {}
        for message, part in heap.walk():
            if message.role is Role.ASSISTANT and part.id in self.passages:
                written |= dict.fromkeys(self.passages[part.id], self.freshness[part.id])
        for id, passages in self.passages.items():
            if self.voices[id] is Voice.OUTPUT and (copied := passages & written.keys()):
                quotes = math.fsum(written[passage] for passage in copied)
                for passage in passages:
                    self._weights[passage] += QUOTED_WEIGHT * quotes / (quotes + QUOTES_FOR_HALF)

    def gain(self, passages: frozenset[int]) -> float:
        """The worth of those passages that the payload does not hold yet."""
        return sum(map(self._weights.__getitem__, passages - self._taken))

    def take(self, passages: Iterable[int]) -> None:
        self._taken.update(passages)

    def repeated(self, part: Part) -> bool:
        passages = self.passages[part.id]
        return len(passages - self._taken) <= len(passages) // 10
