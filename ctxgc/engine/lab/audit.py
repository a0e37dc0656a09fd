"""Following a recording's instructions, questions and actions through its payloads."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctxgc.engine.lab.essentials import Action, Exchange, Said
from ctxgc.engine.lab.losses import Loss, Lost
from ctxgc.engine.lab.reading import Line, Place
from ctxgc.engine.lab.recording import OPENING_CHARS, Moment, Recording

# Shares of the room: the budget less system text and tool declarations. No policy could keep all
# that was said in a long chat, so only the newest instructions are asked for, and no long paste.
INSTRUCTIONS_SHARE = 0.15
MAX_MESSAGE_SHARE = 0.1
# Of a request that is larger than this, the start is enough.
MAX_REQUEST_SHARE = 0.5


class Audit:
    """Takes the turns in order. What is missing for several turns on end is one loss."""

    def __init__(self, recording: Recording, budget: float) -> None:
        self.recording, self.budget = recording, budget
        self.needed: Counter[Lost] = Counter()
        self.losses: list[Loss] = []
        self._exchanges: list[Exchange] = []
        self._actions: dict[tuple[str, tuple[str, ...]], Action] = {}
        self._steps = 0  # how many of the recording's actions have been taken
        # Of the last turn: its lines, a line that showed each thing, and the loss of each other.
        self._lines: set[Line] = set()
        self._shown: dict[Said | Action, Line] = {}
        self._missing: dict[Said | Action, int] = {}

    def needs(self, moment: Moment) -> Iterator[tuple[Lost, Said | Action]]:
        self._advance(moment)
        room = self.budget - moment.fixed_tokens
        left, longest, seen = INSTRUCTIONS_SHARE * room, MAX_MESSAGE_SHARE * room, set[str]()
        for said in (exchange.instruction for exchange in reversed(self._exchanges)):
            if said.tokens <= longest and said.text not in seen:
                if (left := left - said.tokens) < 0:
                    break
                seen.add(said.text)
                yield Lost.INSTRUCTION, said
        question = self._exchanges[-1].question if self._exchanges else None
        if question and question.tokens <= longest:
            yield Lost.QUESTION, question
        for action in self._actions.values():
            yield Lost.ACTION, action

    def check(self, turn: int, moment: Moment, lines: Sequence[Line]) -> None:
        current = set(lines)
        new = current - self._lines
        shown: dict[Said | Action, Line] = {}
        missing: dict[Said | Action, int] = {}
        for kind, need in self.needs(moment):
            self.needed[kind] += 1
            line = self._shown.get(need)
            if line not in current:
                unread = new if need in self._missing else reversed(lines)
                line = next(filter(need.is_in, unread), None)
            if line:
                shown[need] = line
            elif need in self._missing:
                at = missing[need] = self._missing[need]
                self.losses[at] = replace(self.losses[at], count=self.losses[at].count + 1)
            else:
                missing[need] = len(self.losses)
                end, reply = len(self.recording.text(need.source)), Place(moment.message, 0)
                had = need in self._shown
                self.losses.append(Loss(kind, turn, reply, 0, end, need.source, shown_before=had))
        self._lines, self._shown, self._missing = current, shown, missing

    def lacks_request(self, moment: Moment, lines: Sequence[Line]) -> bool:
        self._advance(moment)
        if not self._exchanges:
            return False
        request = self._exchanges[-1].instruction
        if request.tokens > MAX_REQUEST_SHARE * (self.budget - moment.fixed_tokens):
            return not any(request.text[:OPENING_CHARS] in line.typed for line in reversed(lines))
        return not any(map(request.is_in, reversed(lines)))

    def _advance(self, moment: Moment) -> None:
        self._exchanges += self.recording.exchanges[len(self._exchanges) : moment.exchanges]
        for action in self.recording.actions[self._steps : moment.actions]:
            self._actions[action.verb, action.targets] = action
        self._steps = moment.actions
