"""What the benchmarks that take a folder of recorded runs share."""

import re
import sys
from pathlib import Path

from ctxgc.errors import BadInput
from ctxgc.formats.conversations import read_conversations

try:
    from langchain_core import messages as langchain
except ImportError:
    langchain = None
    print("LangChain is left out: pip install '.[bench]' to compare with it", file=sys.stderr)


def read_runs(*paths):
    """Each conversation in these files, and in these folders' files in the order of their names."""
    files = []
    for path in map(Path, paths):
        files += (found := [path] if path.is_file() else sorted(path.glob("*.json*")))
        if not found:
            sys.exit(f"{path} is neither a file nor a folder with .json or .jsonl files")
    runs = []
    for file in files:
        try:
            runs += read_conversations(file)
        except BadInput as error:
            sys.exit(f"{file}: {error}")
    return runs


def turns_of(runs):
    """Each assistant message with all that follows it."""
    turns = []
    for run in runs:
        for received in run.messages:
            if received.message.role == "assistant":
                turns.append([received])
            elif turns and not received.message.role.is_system:
                turns[-1].append(received)
    return turns


def as_langchain(message, **fields):
    """One of our messages, with what LangChain's trimming looks at."""
    text = "\n".join(part.text for part in message.parts if part.kind in ("text", "tool_result"))
    if message.role == "assistant":
        calls = [
            {"id": part.call_id, "name": part.tool, "args": {"arguments": part.text}}
            for part in message.parts
            if part.kind == "tool_call"
        ]
        return langchain.AIMessage(text, tool_calls=calls, **fields)
    if message.only_results:
        return langchain.ToolMessage(text, tool_call_id=message.parts[0].call_id, **fields)
    kind = langchain.SystemMessage if message.role.is_system else langchain.HumanMessage
    return kind(text, **fields)


def trim(messages, budget, counter):
    return langchain.trim_messages(
        messages,
        max_tokens=budget,
        token_counter=counter,
        include_system=True,
        start_on=("human", "ai"),
    )


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print(re.sub(r"\| (-+) ", r"|\1", f"| {' | '.join(row)} |"), flush=True)
    print()
