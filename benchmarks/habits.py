"""What clients' habits cost through the proxy: `python benchmarks/habits.py FOLDER [STEPS]`.

The folder has recorded runs, which are joined into one history. docs/benchmarks.md gives the
method.
"""

import base64
import gc
import json
import os
import random
import shutil
import struct
import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from copy import deepcopy
from functools import partial
from itertools import chain, count, cycle, islice
from multiprocessing import Pool
from unittest import mock

import django
from recordings import print_table, read_runs, turns_of
from starlette.datastructures import Headers

from ctxgc.engine.values import Dialect
from ctxgc.formats.render import render_history

HISTORY_BYTES, BUDGET = 2_000_000, 200_000
MAX_TURN_BYTES = 50_000  # one giant output would be most of what the steps add
WARM_UP, STEPS = 3, 150
OPENING = [
    {"role": "system", "content": "You are a careful agent."},
    {"role": "user", "content": "Go on with the work."},
]
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
PNG_HEADER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1024, 768)

# A habit yields the requests of step `n`, each with its reply. `history` is a list of turns, and
# a turn is a reply with the results of its calls. `spare` has replies that the client will reject.


def plain(history, turn, n, spare):
    yield history, turn[0]
    history.append(turn)


def defaults(history, turn, n, spare):
    yield history, turn[0]
    history.append(turn := deepcopy(turn))
    for call in turn[0]["tool_calls"]:
        arguments = json.loads(call["function"]["arguments"]) | {"replace_all": False}
        call["function"]["arguments"] = json.dumps(arguments)


def reminder(history, turn, n, spare):
    yield [*history, [user(f"<system-reminder>This is step {n}.</system-reminder>")]], turn[0]
    history.append(turn)


def tries(history, turn, n, spare, *, each, last_wins):
    chosen = each - 1 if last_wins else n % each
    for attempt in range(each):
        yield history, turn[0] if attempt == chosen else next(spare)
    history.append(turn)


def window(history, turn, n, spare, *, share=0, turns=0):
    if n == 0:
        del history[: -(turns or int(share * len(history)))]
    yield from plain(history, turn, n, spare)
    del history[0]


def screenshots(history, turn, n, spare, *, kept=0):
    data = base64.b64encode(PNG_HEADER + random.Random(n).randbytes(12_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    caption = {"type": "text", "text": f"The screen after step {n}."}
    yield from plain(history, [*turn, user([caption, image])], n, spare)
    if 0 < kept <= n:
        history[-kept - 1][-1]["content"][1] = {"type": "text", "text": "[removed]"}


def compact(history, turn, n, spare, *, at):
    if n == at:
        summary = "\n".join(turn[0].get("content") or "" for turn in history)[-8_000:]
        asked = user("Your task is to create a detailed summary of the conversation so far.")
        yield [*history, [asked]], {"role": "assistant", "content": summary}
        announcement = "This session is being continued from a previous conversation. "
        history[:] = [[user(announcement + summary)]]
    yield from plain(history, turn, n, spare)


def reorder(history, turn, n, spare, *, moved):
    yield from plain(history, turn, n, spare)
    history.insert(-1, history.pop(moved))


def clients(steps):
    """Each client's name, habit, and the plain client that it is compared with."""
    return [
        ("Plain", plain, "Plain"),
        ("Defaults filled in", defaults, "Plain"),
        ("Passing reminder", reminder, "Plain"),
        ("Retry", partial(tries, each=2, last_wins=True), "Plain"),
        ("Best of four", partial(tries, each=4, last_wins=False), "Plain"),
        ("Window of 90%", partial(window, share=0.9), "Plain"),
        ("Window of 20 turns", partial(window, turns=20), "Plain"),
        ("`/compact`", partial(compact, at=WARM_UP + steps // 2), "Plain"),
        ("Recent turns swapped", partial(reorder, moved=-3), "Plain"),
        ("Oldest turn moved up", partial(reorder, moved=0), "Plain"),
        ("All screenshots", screenshots, "All screenshots"),
        ("Last three screenshots", partial(screenshots, kept=3), "All screenshots"),
    ]


def user(content):
    return {"role": "user", "content": content}


def encode(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def turns_with_calls(runs):
    rendered = (render_history(t, {}, Dialect.OPENAI, Dialect.OPENAI) for t in turns_of(runs))
    return [
        turn
        for turn in (each["messages"] for each in rendered)
        if (ids := [call["id"] for call in turn[0].get("tool_calls") or ()])
        and ids == [message["tool_call_id"] for message in turn if message["role"] == "tool"]
        and len(encode(turn)) <= MAX_TURN_BYTES
    ]


def with_new_ids(turns, numbers):
    """The turns without end. No two calls have the same id."""
    for turn in map(deepcopy, cycle(turns)):
        results = (message for message in turn if message["role"] == "tool")
        for call, result in zip(turn[0]["tool_calls"], results, strict=True):
            call["id"] = result["tool_call_id"] = f"call_{next(numbers):024}"
        yield turn


def shared_bytes(one, other):
    sizes = range(1, min(len(one), len(other)) + 1)
    return bisect_left(sizes, True, key=lambda size: one[:size] != other[:size])


def measure(habit, turns, steps):
    """The totals for one client's steps. With no habit, it only sends the history."""
    from django.db import connection

    from ctxgc.accounts.tokens import create_token
    from ctxgc.accounts.users import get_or_create_admin
    from ctxgc.formats.dialects.replies import Reply
    from ctxgc.models import Job, Run, Session, Token
    from ctxgc.ops.migrate import prepare_database
    from ctxgc.proxy.requests import prepare, record
    from ctxgc.summaries.summarizers import ExtractiveSummarizer
    from ctxgc.summaries.work import run_job

    def stored_bytes():
        with connection.cursor() as cursor:
            return cursor.execute(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()[0]

    def counting_write(summarizer, previous, step):
        totals["summarized"] += len(previous) + len(getattr(step, "chunk", step).text)
        return write(summarizer, previous, step)

    def ask(history, reply):
        nonlocal before, collections
        # After a compaction the summary stands in place of the task.
        opening = OPENING[:1] if history[0][0]["role"] == "user" else OPENING
        messages = [*opening, *chain.from_iterable(history)]
        content = encode({"model": "gpt-5", "tools": TOOLS, "messages": messages})
        start = time.process_time()
        forward = prepare(token, Dialect.OPENAI, headers, content)
        totals["seconds"] += time.process_time() - start
        new = Run.objects.filter(kind=Run.Kind.COLLECTION).count() - collections
        start = time.process_time()
        record(forward, Reply(reply))
        for job in list(Job.objects.filter(status=Job.Status.QUEUED)):
            run_job(job.id)
        totals["seconds"] += time.process_time() - start
        if forward.exchange.fault:
            raise RuntimeError(forward.exchange.fault)
        collections += new
        key = "collecting" if new else "steady"
        totals.update(["requests", key])
        now = {"own": content, "forwarded": forward.content}
        for side, sent in now.items():
            totals[side, key, "sent"] += len(sent)
            totals[side, key, "shared"] += shared_bytes(sent, before.get(side, b""))
        before = now

    if habit is None:
        prepare_database()
        create_token(get_or_create_admin(), "bench", "agent")
    token = Token.objects.get()
    own_id = {"x-claude-code-session-id": "1"} if getattr(habit, "func", None) is compact else {}
    headers = Headers({"x-ctxgc-budget": str(BUDGET), **own_id})
    upcoming = with_new_ids(turns, numbers := count())
    spare = (turn[0] for turn in with_new_ids(turns[::-1], numbers))
    history, size = [], 0
    while size < HISTORY_BYTES:
        history.append(next(upcoming))
        size += len(encode(history[-1]))
    totals, before, write = Counter(), {}, ExtractiveSummarizer.write
    collections = Run.objects.filter(kind=Run.Kind.COLLECTION).count()
    if habit is None:
        ask(history[:-1], history[-1][0])
        return connection.close()
    gc.freeze()  # the benchmark's own data is no part of a server's work
    gc.set_threshold(20_000)  # as `ctxgc serve` has it
    with mock.patch.object(ExtractiveSummarizer, "write", counting_write):
        for n, turn in enumerate(islice(upcoming, WARM_UP + steps)):
            if n == WARM_UP:
                totals = Counter(stored=-stored_bytes())
            for request in habit(history, turn, n, spare):
                ask(*request)
    totals.update(stored=stored_bytes(), sessions=Session.objects.count())
    return totals


def in_folder(home, original, *arguments):
    """For a new process. Each client starts from a copy of the database that has the history."""
    if original:
        shutil.copytree(original, home)
    for name in [name for name in os.environ if name.startswith("CTXGC_")]:
        del os.environ[name]
    os.environ.update(CTXGC_HOME=home, DJANGO_SETTINGS_MODULE="ctxgc.server.settings")
    django.setup()
    return measure(*arguments)


def ratio(totals, base, key):
    """A step against the plain client's and, if a step has several requests, one of those."""
    if base[key] <= 0:  # too few steps
        return "n/a"
    step, requests = totals[key] / base[key], round(totals["requests"] / base["requests"])
    return f"{step:.2f}" + (f" ({step / requests:.2f})" if requests > 1 else "")


def prefix(totals, side, key):
    sent, shared = totals[side, key, "sent"], totals[side, key, "shared"]
    return f"{shared / sent:.1%}, {(sent - shared) / totals[key] / 1000:,.1f} kB" if sent else ""


def main(runs, steps):
    if not (turns := turns_with_calls(runs)):
        sys.exit("None of these runs calls a tool")
    random.Random(0).shuffle(turns)  # or the steps would all be of one run's size
    names, habits, bases = zip(*clients(steps), strict=True)
    with tempfile.TemporaryDirectory() as top, Pool(2, maxtasksperchild=1) as pool:
        pool.apply(in_folder, (original := f"{top}/original", None, None, turns, steps))
        work = [(f"{top}/{n}", original, habit, turns, steps) for n, habit in enumerate(habits)]
        measured = pool.starmap(in_folder, work, chunksize=1)
    results = dict(zip(names, measured, strict=True))
    rows = [
        [
            name,
            str(totals["sessions"]),
            *(ratio(totals, results[base], key) for key in ("stored", "seconds", "summarized")),
            prefix(totals, "own", "steady"),
            prefix(totals, "forwarded", "steady"),
            str(totals["collecting"]),
            prefix(totals, "forwarded", "collecting"),
        ]
        for name, totals, base in zip(names, measured, bases, strict=True)
    ]
    heading = ["Client", "Sessions", "Stored", "Time", "Summarizer input", "Own prefix, and rest"]
    print_table([*heading, "Forwarded", "Requests that collect", "Their prefix"], rows)
    print("Ratios are for a step. In brackets, for a request.")
    for name in dict.fromkeys(bases):
        step = {key: total / steps for key, total in results[name].items()}
        print(
            f"{name}, a step: {step['stored'] / 1000:.1f} kB stored,"
            f" {1000 * step['seconds']:.0f} ms,"
            f" {step.get('summarized', 0):,.0f} characters to the summarizer."
        )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not all(map(str.isdecimal, sys.argv[2:])):
        sys.exit(__doc__)
    main(read_runs(sys.argv[1]), max(1, int(sys.argv[2])) if sys.argv[2:] else STEPS)
