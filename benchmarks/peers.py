"""Other tools' payloads for a recording, one for each turn. They come with the `bench` extra."""

from dataclasses import replace

from cliffcompaction.config import Config
from cliffcompaction.dialects import openai_chat
from cliffcompaction.engine import Engine
from langchain.agents.middleware import ClearToolUsesEdit
from recordings import as_langchain, trim

from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_message
from ctxgc.formats.render import render_history
from ctxgc.formats.values import ReceivedMessage


def trimmed(recording, budget, clear=False):
    """LangChain's, with the exact token counts that it would otherwise estimate."""
    room, edit = budget - recording.overhead, ClearToolUsesEdit(trigger=budget - recording.overhead)
    theirs = [as_langchain(message, id=str(n)) for n, message in enumerate(recording.messages)]
    whole = [recording.reader.messages([message]) for message in recording.messages]
    cleared = [
        recording.reader.messages([_with_text(message, edit.placeholder, recording.reader.meter)])
        if clear and message.only_results
        else None
        for message in recording.messages
    ]

    def lines(message):
        return (cleared if "context_editing" in message.response_metadata else whole)[
            int(message.id)
        ]

    def count(messages):
        return sum(line.tokens for message in messages for line in lines(message))

    for turn in recording.recorded_turns:
        messages = theirs[: turn.message - 1]
        if clear:
            edit.apply(messages, count_tokens=count)
        yield [line for message in trim(messages, room, count) for line in lines(message)]


def _with_text(message, text, meter):
    parts = (replace(part, text=text, body=None, body_tokens=0) for part in message.parts)
    return replace(message, parts=tuple(replace(p, tokens=meter.count_part(p)) for p in parts))


def cleared_and_trimmed(recording, budget):
    return trimmed(recording, budget, clear=True)


def compacted(recording, budget):
    """CliffCompaction's, on its defaults, with the budget as its threshold."""
    engine, raws, ends, known = Engine(Config(threshold_tokens=budget)), [], [0], {}
    for message in recording.messages:
        rendered = render_history(
            [ReceivedMessage(message, {})], {}, Dialect.OPENAI, Dialect.OPENAI
        )
        ends.append(len(raws := raws + rendered["messages"]))
    for turn in recording.recorded_turns:
        body = {"messages": raws[: ends[turn.message - 1]]}
        sent = engine.prepare(body, openai_chat.DIALECT).substituted
        for raw in sent:
            if id(raw) not in known:  # holding `raw` keeps its id from being used again
                message = read_message(raw, Dialect.OPENAI).message
                known[id(raw)] = raw, recording.reader.messages([message])
        yield [line for raw in sent for line in known[id(raw)][1]]
