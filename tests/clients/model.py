"""A scripted model that works through a folder of files with whatever client asks it."""

import json
import re
import secrets
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import toktok

from tests import upstream
from tests.build import assistant, call, filler, strings

FILES = 44
FIRST = "Audit every file in notes/, and never change notes/00.txt."
SECOND = "Now check the last six files again, and tell me the serial of the gearbox."
SUMMARY = "<summary>\nThe audit of notes/ is under way.\n" + filler(120) + "\n</summary>"
# In the middle of an early file, so that no stub or note has it.
SERIAL = "The gearbox has the serial quartz heron nineteen."
CACHE_READ, CACHE_WRITE = 0.1, 1.25  # times the price of input
LOOKBACK = 20  # blocks before a marker, in which Anthropic looks for a cached start


def write_files(folder):
    (folder / "notes").mkdir()
    for n in range(FILES):
        middle = SERIAL if n == 3 else "Nothing to report."
        text = f"{filler(700, n)}\n{middle}\n{filler(700, 100 + n)}\n"
        (folder / "notes" / f"{n:02}.txt").write_text(text)


@dataclass
class Turn:
    request: dict
    task: str
    status: int


class Model:
    """The provider's `default` step. `client` words a call to its own tools."""

    def __init__(self, client):
        self.client, self.steps = client, self.plan()
        self.task, self.turns, self.side_calls, self.recalled = FIRST, [], [], False
        self.compacting = False  # the next request asks for a summary
        self.items = {}
        next(self.steps)

    def plan(self):
        """Is sent each request, and yields the reply's text and calls."""
        request = yield
        for n in range(FILES):
            request = yield f"Next is file {n}.", self.client.calls(n)
        request = yield "The audit is done.", []
        self.task = SECOND
        for n in range(FILES - 6, FILES):
            request = yield f"Checking file {n} again.", self.client.calls(n)[:1]
        if '"name": "ctxgc_search"' in json.dumps(request) and SERIAL not in text_of(request):
            request = yield "I'll look it up.", [("ctxgc_search", {"keywords": "quartz heron"})]
            part = int(re.findall(r"\[part (\d+) of message", text_of(request))[0])
            for n in range(3):  # a recall gets the room that is left, and a turn may free more
                request = yield "", [("ctxgc_recall", {"part_ids": [part]})]
                if SERIAL in text_of(request).rpartition(f"[part {part} of")[2]:
                    self.recalled = True
                    break
                request = yield "That was cut short.", self.client.calls(30 + n)[:1]
        request = yield "One last look.", self.client.calls(1)[:1]
        while True:
            yield "The serial is quartz heron nineteen.", []

    def __call__(self, request):
        if "claude" in request["model"] and "max_tokens" not in request:  # count_tokens
            return 200, {"input_tokens": tokens_in(request)}
        if self.compacting or not self.client.is_turn(request):
            answer = says(request, f"{SUMMARY} {len(self.turns)}", [])
            self.side_calls.append(Turn(request, "", answer[0]))
            return answer
        if "input" in request:  # OpenAI keeps its items, and some clients only name them
            named = (
                self.items[i["id"]] if i.get("type") == "item_reference" else i
                for i in request["input"]
            )
            request = request | {"input": list(named)}
        answer = says(request, *self.steps.send(request), self.items)
        self.turns.append(Turn(request, self.task, answer[0]))
        return answer

    def cost(self):
        """In input tokens, where a provider caches the longest start that it has seen before.

        If a request has cache markers, only the starts that end at one are kept.
        """
        seen, cost = set(), 0
        for turn in self.turns:
            texts, marked = zip(*pieces(turn.request), strict=True)
            starts = list(accumulate(texts, lambda before, text: hash((before, text))))
            marks = [at for at, is_marked in enumerate(marked) if is_marked] or range(len(texts))
            near = {at for mark in marks for at in range(max(0, mark - LOOKBACK), mark + 1)}
            hit = max((at + 1 for at in near if starts[at] in seen), default=0)
            cost += sum(map(count, texts[:hit])) * CACHE_READ
            cost += sum(map(count, texts[hit:])) * (CACHE_WRITE if any(marked) else 1)
            seen.update(starts[at] for at in marks)
        return round(cost)


def says(request, text, calls, kept=None):
    """In the request's dialect, with reasoning where that has it, and with true usage."""
    id, tokens = secrets.token_hex(10), tokens_in(request)
    calls = [(f"call_{id}{n}", *each) for n, each in enumerate(calls)]
    if "input" in request:
        items = _items(id, text, calls)
        if kept is not None:
            kept.update((item["id"], item) for item in items)
        return upstream.responses_says(items, f"resp_{id}", tokens)(request)
    if "system" not in request:
        made = (call(id, name, **arguments) for id, name, arguments in calls)
        return upstream.openai_says(assistant(text or None, *made))(request)
    blocks = [
        {"type": "thinking", "thinking": "One step at a time.", "signature": f"signed{id}"},
        *([{"type": "text", "text": text}] if text else []),
        *({"type": "tool_use", "id": id, "name": name, "input": a} for id, name, a in calls),
    ]
    return upstream.anthropic_says(blocks, f"msg_{id}", tokens)(request)


def _items(id, text, calls):
    items = [{"type": "reasoning", "id": f"rs_{id}", "summary": [], "encrypted_content": id * 4}]
    done = {"status": "completed"}
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "role": "assistant", "content": content}
        items.append({**message, **done, "id": f"msg_{id}"})
    for call_id, name, arguments in calls:
        given = (
            {"type": "custom_tool_call", "input": arguments}
            if isinstance(arguments, str)
            else {"type": "function_call", "arguments": json.dumps(arguments)}
        )
        items.append({**given, **done, "id": f"fc_{call_id}", "call_id": call_id, "name": name})
    return items


def pieces(request):
    """The request as the cache reads it: each block's text, and whether it has a marker."""
    yield json.dumps(request.get("tools")) + (request.get("instructions") or ""), False
    messages = request.get("input") or request["messages"]
    for message in [{"content": request.get("system", [])}, *messages]:
        content = message.get("content")
        if isinstance(content, str) and not message.get("tool_calls"):
            content = [{"type": "text", "text": content}]  # the same, to a provider
        if isinstance(content, list):
            for block in content:
                plain = {key: value for key, value in block.items() if key != "cache_control"}
                yield _text(plain), plain != block
        else:
            yield _text(message), False


def _text(value):
    return "\n".join(sorted(strings(value)))


@cache
def count(text):
    return toktok.batch_count([text], "o200k_base", threads=1)[0]


def tokens_in(request):
    return sum(count(text) for text, _ in pieces(request))


def text_of(request):
    return "\n".join(strings(request.get("input") or request["messages"]))
