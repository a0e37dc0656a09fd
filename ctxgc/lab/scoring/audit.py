"""Checking that each payload still has the recording's instructions, questions and actions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctxgc.lab.scoring.essentials import RecordedAction, UserTurn, Utterance
from ctxgc.lab.scoring.losses import Loss, LossKind
from ctxgc.lab.scoring.payload_reader import AnalyzedText, PartPosition, SentMessage
from ctxgc.lab.scoring.recording import OPENING_CHARS, RecordedTurn, Recording

# Shares of the room: the budget less system text and tool declarations. No policy could keep all
# that was said in a long chat, so only the newest instructions are asked for, and no long paste.
INSTRUCTIONS_SHARE = 0.15
MAX_MESSAGE_SHARE = 0.1
# For a request larger than this, its start is enough. So it is for the task, if both together are.
MAX_REQUEST_SHARE = 0.5


class EssentialsAudit:
    """Call `check` for each turn in order. An item missing for consecutive turns is one loss."""

    def __init__(self, recording: Recording, budget: float) -> None:
        self.recording, self.budget = recording, budget
        self.needed: Counter[LossKind] = Counter()
        self.losses: list[Loss] = []
        self._exchanges: list[UserTurn] = []
        self._actions: dict[tuple[str, tuple[str, ...]], RecordedAction] = {}
        self._action_count = 0  # how many of the recording's actions have been taken
        # From the previous turn: its messages, the message that showed each item, and the index in
        # `losses` of each missing item.
        self._previous: set[SentMessage] = set()
        self._shown: dict[Utterance | RecordedAction, SentMessage] = {}
        self._missing: dict[Utterance | RecordedAction, int] = {}

    def needs(
        self, recorded: RecordedTurn
    ) -> Iterator[tuple[LossKind, Utterance | RecordedAction]]:
        self._advance(recorded)
        room = self.budget - recorded.fixed_tokens
        left, max_tokens, seen = INSTRUCTIONS_SHARE * room, MAX_MESSAGE_SHARE * room, set[str]()
        for said in (exchange.instruction for exchange in reversed(self._exchanges)):
            if said.tokens <= max_tokens and said.text not in seen:
                if (left := left - said.tokens) < 0:
                    break
                seen.add(said.text)
                yield LossKind.INSTRUCTION, said
        question = self._exchanges[-1].question if self._exchanges else None
        if question and question.tokens <= max_tokens:
            yield LossKind.QUESTION, question
        for action in self._actions.values():
            yield LossKind.ACTION, action

    def check(self, turn: int, recorded: RecordedTurn, payload: Sequence[SentMessage]) -> None:
        current = set(payload)
        new = current - self._previous
        shown: dict[Utterance | RecordedAction, SentMessage] = {}
        missing: dict[Utterance | RecordedAction, int] = {}
        for kind, need in self.needs(recorded):
            self.needed[kind] += 1
            sent = self._shown.get(need)
            if sent not in current:
                unread = new if need in self._missing else reversed(payload)
                sent = next(filter(need.is_in, unread), None)
            if sent:
                shown[need] = sent
            elif need in self._missing:
                at = missing[need] = self._missing[need]
                self.losses[at] = replace(self.losses[at], count=self.losses[at].count + 1)
            else:
                missing[need] = len(self.losses)
                end, reply = (
                    len(self.recording.text(need.source)),
                    PartPosition(recorded.message, 0),
                )
                had = need in self._shown
                self.losses.append(Loss(kind, turn, reply, 0, end, need.source, shown_before=had))
        self._previous, self._shown, self._missing = current, shown, missing

    def lacks_request(self, recorded: RecordedTurn, payload: Sequence[SentMessage]) -> bool:
        self._advance(recorded)
        if not self._exchanges:
            return False
        request = self._exchanges[-1].instruction
        if request.tokens > MAX_REQUEST_SHARE * (self.budget - recorded.fixed_tokens):
            return not any(request.text[:OPENING_CHARS] in sent.typed for sent in reversed(payload))
        return not any(map(request.is_in, reversed(payload)))

    def lacks_task(self, recorded: RecordedTurn, held: Sequence[AnalyzedText]) -> bool:
        self._advance(recorded)
        asked = self._exchanges[-1].instruction.tokens if self._exchanges else 0
        room, texts = self.budget - recorded.fixed_tokens, recorded.task
        if self.recording.task_tokens + asked > MAX_REQUEST_SHARE * room:
            texts = tuple(text[:OPENING_CHARS] for text in texts[:1])
        return not all(any(text in each.text for each in held) for text in texts)

    def _advance(self, recorded: RecordedTurn) -> None:
        self._exchanges += self.recording.exchanges[len(self._exchanges) : recorded.exchanges]
        for action in self.recording.actions[self._action_count : recorded.actions]:
            self._actions[action.verb, action.targets] = action
        self._action_count = recorded.actions
