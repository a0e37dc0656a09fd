"""Importing a generated ChatGPT export: `python benchmarks/import_export.py MEGABYTES...`.

Each size goes into a new SQLite database, by the command. docs/benchmarks.md gives the method.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from itertools import accumulate
from pathlib import Path

MANAGE = Path(__file__).parent.parent / "manage.py"
SYLLABLES = [first + second for first in "bcdfghlmnprstw" for second in ("a", "e", "i", "o", "er")]
WORDS = 20_000


class Writer:
    """Conversations of 2 to 40 messages, in words whose frequencies follow Zipf's law."""

    def __init__(self):
        self.random = pick = random.Random(1)
        self.words = ["".join(pick.choices(SYLLABLES, k=pick.randint(1, 3))) for _ in range(WORDS)]
        self.weights = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))

    def text(self, least, most):
        count = self.random.randint(least, most)
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=count)) + "."

    def id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def conversation(self):
        start, last = 1.7e9 + self.random.randrange(10**7), self.id()
        mapping = {last: {"id": last, "message": None, "parent": None, "children": []}}
        for place in range(2 * self.random.randint(1, 20)):
            id = self.id()
            mapping[last]["children"].append(id)
            message = self.message(id, start + place, reply=place % 2 == 1)
            mapping[id], last = {"id": id, "message": message, "parent": last, "children": []}, id
        return {
            "id": self.id(),
            "title": self.text(2, 6),
            "create_time": start,
            "mapping": mapping,
            "current_node": last,
            "default_model_slug": "gpt-4o",
        }

    def message(self, id, created, *, reply):
        text = self.text(50, 400) if reply else self.text(5, 60)
        return {
            "id": id,
            "author": {"role": "assistant" if reply else "user", "name": None, "metadata": {}},
            "create_time": created,
            "update_time": None,
            "content": {"content_type": "text", "parts": [text]},
            "status": "finished_successfully",
            "end_turn": reply or None,
            "weight": 1.0,
            "metadata": {"request_id": self.id(), "model_slug": "gpt-4o" if reply else None},
            "recipient": "all",
        }


def write_export(path, size):
    writer = Writer()
    with path.open("w") as file:
        written = file.write("[" + json.dumps(writer.conversation()))
        while written < size:
            written += file.write(", " + json.dumps(writer.conversation()))
        file.write("]")


def measure(megabytes, folder):
    export, report = folder / "conversations.json", folder / "report.json"
    write_export(export, megabytes * 10**6)
    environment = {name: value for name, value in os.environ.items() if "CTXGC" not in name}
    environment["CTXGC_HOME"] = str(folder)
    # Any command makes the database, which is no part of an import's time.
    subprocess.check_output([sys.executable, MANAGE, "policy", "list"], env=environment)
    started = time.monotonic()
    with report.open("w") as output:
        command = [sys.executable, MANAGE, "import", export, "--json"]
        process = subprocess.Popen(command, env=environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
    elapsed, processor = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    result = json.loads(report.read_text())
    if status or result["skipped"]:
        sys.exit("the import was not complete")
    messages = sum(session["added"] for session in result["sessions"])
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6
    return (
        f"| {megabytes:,} MB | {messages:,} | {peak:.0f} MB | {processor:.0f} s"
        f" | {messages / processor:,.0f} | {elapsed:.0f} s |"
    )


if __name__ == "__main__":
    print("| Export | Messages | Peak memory | Processor time | Messages a second | Elapsed |")
    print("|---|---|---|---|---|---|")
    for size in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(int(size), Path(folder)), flush=True)
