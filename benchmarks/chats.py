"""The evidence that stays in the payload of a long chat: `python benchmarks/chats.py FOLDER`.

The folder has one JSON file for each LoCoMo conversation. docs/benchmarks.md gives the method.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from recordings import print_table
from search_recall import UNANSWERABLE, turns_of

from ctxgc.engine.heap import Heap
from ctxgc.engine.limits import limits_for
from ctxgc.engine.policy import Policy
from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.lab.replay import replay
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.trials import sliding_window

# A collector's payload grows and shrinks, so one turn would flatter it or wrong it.
LAST_SHARE = 0.2


def tally(sample):
    """Counts by policy and speaker: the evidence so far at each late turn, and what is kept."""
    turns, first = turns_of(sample), sample["conversation"]["speaker_a"]
    history = [
        Message(
            Role.USER if t["speaker"] == first else Role.ASSISTANT, (Part(Kind.TEXT, t["text"]),)
        )
        for t in turns
    ]
    cited = {id for q in sample["qa"] if q["category"] != UNANSWERABLE for id in q["evidence"]}
    recording, policy = Recording(history), Policy()
    budget = sum(line.tokens for line in recording.lines) // 4
    ours = replay(Heap(policy, limits_for(recording.model, policy, budget)), history)
    payloads = {
        "`tracing`": (recording.reader.entries(turn.payload.entries) for turn in ours),
        "Sliding window": sliding_window(recording, budget),
    }
    counts = Counter()
    for name, each in payloads.items():
        for moment, lines in zip(recording.recorded_turns, each, strict=True):
            if moment.message > (1 - LAST_SHARE) * len(history):
                text = "\n".join(piece for line in lines for piece in line.sent)
                for turn, message in zip(turns[: moment.message - 1], history, strict=False):
                    if turn["dia_id"] in cited:
                        counts[name, message.role, turn["text"] in text] += 1
    return counts


def share(counts, name, *roles):
    kept, lost = (sum(counts[name, role, there] for role in roles) for there in (True, False))
    return f"{kept / max(1, kept + lost):.0%}"


def main(files):
    counts = sum((tally(json.loads(file.read_text(encoding="utf-8"))) for file in files), Counter())
    speakers = [(Role.USER,), (Role.ASSISTANT,), (Role.USER, Role.ASSISTANT)]
    print_table(
        ["Policy", "The user's evidence kept", "The assistant's", "Both"],
        [
            [name, *(share(counts, name, *roles) for roles in speakers)]
            for name in ("`tracing`", "Sliding window")
        ],
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (found := sorted(Path(sys.argv[1]).glob("*.json"))):
        sys.exit(__doc__)
    main(found)
