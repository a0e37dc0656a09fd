"""An agent's conversation, invented: requests, prose, code, and tool calls with their output."""

import json
import random
from collections.abc import Iterator
from itertools import accumulate, count, product

# Each copy of a session has a word of its own in place of this one, and so its own names.
MARK = "kovax"
TOOLS = ("read_file", "run_command", "search_code", "edit_file")
_SYLLABLES = [a + b for a, b in product("bdfglmnprstv", "aeiou")]
_COMMON = """the to a of and in is it that for with on this not be as we are from when but so if
test file error value request change function user config server return build line check data call
type name fails cache query update field order retry timeout module branch index path result
session table token import limit queue worker schema client report status version message
invoice payment customer account deploy release migration handler parser response header
because after before should would could still again only every first second missing empty slow
wrong broken expected found added removed running passed skipped logged stored loaded sent"""
_RARE = ["".join(word) for word in product(_SYLLABLES, _SYLLABLES, ("n", "r", "ld", "st", "ck"))]
random.Random(0).shuffle(_RARE)
WORDS = [*_COMMON.split(), *_RARE]
_ZIPF = list(accumulate(1 / rank**1.15 for rank in range(2, len(WORDS) + 2)))


def own_word(copy: int) -> str:
    """As long as `MARK`."""
    rest, last = divmod(copy, 12)
    first, second = divmod(rest, len(_SYLLABLES))
    return _SYLLABLES[first] + _SYLLABLES[second] + "bdfglmnprstv"[last]


class Agent:
    def __init__(self, seed: int) -> None:
        self.random, self.calls, self.seed = random.Random(seed), count(1), seed
        self.paths = [self._new_path() for _ in range(8)]

    def opening(self) -> list[dict]:
        system = f"You are the coding agent of the {MARK} team. {self._prose(4)}"
        return [{"role": "system", "content": system}, self._request()]

    def turns(self) -> Iterator[list[dict]]:
        """Each is a reply, and what answers it."""
        while True:
            if self.random.random() < 0.1:
                self.paths = [*self.paths[1:], self._new_path()]
            yield self._tool_turn() if self.random.random() < 0.7 else self._talk()

    def _talk(self) -> list[dict]:
        text = self._prose(self.random.randint(1, 4))
        if self.random.random() < 0.25:
            text += f"\n\n```python\n{self._code(4)}\n```\n"
        return [{"role": "assistant", "content": text}, self._request()]

    def _request(self) -> dict:
        ticket = f"{MARK}-{self.random.randrange(1_000, 10_000)}"
        return {"role": "user", "content": f"{self._prose(2)} See {ticket}."}

    def _tool_turn(self) -> list[dict]:
        tool, path = self.random.choice(TOOLS), self.random.choice(self.paths)
        lines = min(150, round(self.random.paretovariate(1.4) * 3))
        if tool == "read_file":
            arguments, output = {"path": path}, self._code(lines)
        elif tool == "run_command":
            arguments = {"command": f"pytest {path} -k {self._name()}"}
            output = "\n".join(f"test_{self._name()} {self._words(3)}" for _ in range(lines))
        elif tool == "search_code":
            arguments = {"pattern": self._name()}
            output = "\n".join(f"{self.random.choice(self.paths)}:{self._code(1)}" for _ in "abc")
        else:
            arguments = {"path": path, "old": self._code(1), "new": self._code(2)}
            output = f"Edited {path}."
        id = f"call_{self.seed}_{next(self.calls)}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        said = self._prose(1) if self.random.random() < 0.4 else None
        call = {"id": id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": said, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": output},
        ]

    def _words(self, number: int, between: str = " ") -> str:
        return between.join(self.random.choices(WORDS, cum_weights=_ZIPF, k=number))

    def _prose(self, sentences: int) -> str:
        lengths = (self.random.randint(8, 20) for _ in range(sentences))
        return " ".join(f"{self._words(length).capitalize()}." for length in lengths)

    def _name(self) -> str:
        second = MARK if self.random.random() < 0.15 else self.random.choice(WORDS[22:400])
        return f"{self.random.choice(WORDS[22:120])}_{second}"

    def _code(self, lines: int) -> str:
        return "\n".join(
            f"    {self._words(1)} = {self._name()}({self._words(2, ', ')})" for _ in range(lines)
        )

    def _new_path(self) -> str:
        return f"src/{MARK}/{self.random.choice(WORDS[22:120])}/{self._name()}.py"
