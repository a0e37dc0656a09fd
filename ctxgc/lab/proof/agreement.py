"""Whether two replies take the same step, and what a sample of turns says about all of them."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ctxgc.engine.keep.steps import ToolStep

MIN_SHARED_WORDS = 0.5
Z_95 = 1.96
# Under this, a payload has too little agreement to lose for the comparison to show much.
LOW_SELF_AGREEMENT = 0.3
# While the interval allows a larger loss than this, "no clear difference" would mislead.
MAX_UNCLEAR_POINTS = 25

# Scripts that have no spaces are compared by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
# How agents with no tool calls write an action: a closing block of code, or a tagged function.
_WRITTEN_ACTION = re.compile(r"```[\w-]*\n((?:(?!```).)*)```\s*\Z|(<function=.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()  # each tool, with its arguments as the model wrote them
    refused: bool = False  # by the model or by the endpoint; `text` says why
    cut_off: bool = False

    @property
    def takes_a_step(self) -> bool:
        return not self.refused and bool(self.calls or self.text.strip())


def same_step(one: Reply, other: Reply) -> bool:
    """A refusal or an empty reply agrees with nothing, so that silence is never a success."""
    if not (one.takes_a_step and other.takes_a_step):
        return False
    if one.calls or other.calls:
        return {_call_key(*call) for call in one.calls} == {_call_key(*c) for c in other.calls}
    ours, theirs = _words(one.text), _words(other.text)
    return 2 * (ours & theirs).total() >= MIN_SHARED_WORDS * (ours.total() + theirs.total())


def _words(text: str) -> Counter[str]:
    if action := _WRITTEN_ACTION.search(text):
        text = action[1] or action[2] or text
    return Counter(_WORD.findall(text.casefold()) or text.split())


def _call_key(tool: str, text: str) -> tuple[str, str]:
    """A shell's command, or the files that a call names, or else all of its arguments."""
    try:
        arguments: Any = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return tool, text
    if not isinstance(arguments, dict):
        return tool, text
    step = ToolStep(tool, arguments, (), (), 0)
    if step.command:
        return tool, " ".join(step.command.split())
    if step.paths:
        # An editor tool's `command` says whether it views or changes, and a search has a pattern.
        what = [arguments.get(key) for key in ("command", "pattern", "query")]
        return tool, json.dumps([sorted(step.paths), what], sort_keys=True)
    return tool, json.dumps(arguments, sort_keys=True)


@dataclass(frozen=True)
class Agreement:
    """For each turn: whether the two replies to the full history agree, and how many of them the
    reply to the payload agrees with. There must be a turn."""

    turns: Sequence[tuple[bool, int]]

    @property
    def with_itself(self) -> float:
        return sum(itself for itself, _ in self.turns) / len(self.turns)

    @property
    def with_payload(self) -> float:
        return sum(payload for _, payload in self.turns) / 2 / len(self.turns)

    @property
    def difference(self) -> float:
        """Its expected value is 0 if the payload makes no difference to the model."""
        return self.with_payload - self.with_itself

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the difference, from each turn's own, since a turn's replies pair up.

        One made-up turn at each extreme, as in Bonett and Price's interval for paired proportions,
        keeps a small sample in which all turns are alike from claiming certainty.
        """
        differences = [*(payload / 2 - itself for itself, payload in self.turns), -1, 1]
        count = len(differences)
        mean = sum(differences) / count
        variance = sum((each - mean) ** 2 for each in differences) / (count - 1)
        margin = Z_95 * math.sqrt(variance / count)
        return max(-1, mean - margin), min(1, mean + margin)

    @property
    def headline(self) -> str:
        low, high = (100 * end for end in self.interval)
        if high < 0:
            return (
                "The payload changes what the model does: it lowers agreement by"
                f" {math.floor(-high)} to {math.ceil(-low)} points."
            )
        if self.with_itself < LOW_SELF_AGREEMENT:
            return "The model seldom agrees with itself, so these turns say little of the payload."
        if low < -MAX_UNCLEAR_POINTS:
            return "These turns are too few to tell if the payload changes what the model does."
        if low >= 0:
            return "The model agrees with the payload’s reply at least as often as with itself."
        return (
            "These turns show no clear difference. The payload could still lower agreement by up to"
            f" {math.ceil(-low)} points."
        )
