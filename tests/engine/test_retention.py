"""The ranking keeps what an agent goes on to copy. Each case fails without one of its signals."""

import pytest

from ctxgc.engine import collection
from ctxgc.engine.rank import scores, text_features
from ctxgc.engine.rank.words import split_words
from tests.build import filler, rounds, sent, user
from tests.engine.replaying import last_payload, step


def prose(seed, words=150):
    return filler(words, seed)


def code(seed, words=150):
    return "\n".join(f"    {line}" for line in filler(words, seed).splitlines())


def listing(seed):
    return "\n".join(f"{n}\t{line}" for n, line in enumerate(code(seed).splitlines(), 1))


def reads(*outputs):
    return [message for output in outputs for message in step("Read", output)]


def runs(*scripts):
    return [message for script in scripts for message in step("think", "Ok.", thought=script)]


def rewritten():
    """The same text in three calls, each with an ending of its own."""
    return runs(*(f"{prose(0)}\nTry {n}." for n in range(3)))


def remarks(*texts):
    pairs = ((step("Read", "Ok."), text) for text in texts)
    return [
        message for (call, answer), text in pairs for message in (call | {"content": text}, answer)
    ]


def long_reads(first, last):
    return reads(*(prose(n, 450) for n in range(first, last)))


# The signal, its neutral value, a history, and what the agent will copy from it.
CASES = [
    ("INDENTED", 1, reads(code(0), *map(prose, range(1, 22))), code(0)),
    ("NUMBERED", 1, reads(listing(0), *map(code, range(1, 20))), listing(0)),
    ("REWRITING", 0, rewritten() + runs(*map(prose, range(1, 19))), prose(0)),
    ("OWN_CALL", 1, runs(prose(0)) + remarks(*map(prose, range(1, 19))), prose(0)),
    (
        "LENGTH",
        0,
        long_reads(20, 23) + reads(prose(0, 120)) + long_reads(1, 5) + reads("Ok."),
        prose(0, 120),
    ),
    (
        "DISTANCE",
        0,
        reads(*map(prose, range(1, 12)), prose(0, 400), "Ok.", prose(50, 700)),
        prose(0, 400),
    ),
]


@pytest.mark.parametrize(("signal", "off", "history", "copied"), CASES, ids=[c[0] for c in CASES])
def test_each_signal_keeps_something_that_goes_without_it(
    monkeypatch, signal, off, history, copied
):
    def kept():
        options = {"budget": 3_000, "keep_last_n_messages": 0, "enabled": False, "ledger": False}
        sent = last_payload(user("Go."), *history, max_depth_tool_call=-1, **options)
        return copied in sent.text.replace("\\n", "\n")

    assert kept()
    monkeypatch.setattr(scores, signal, off)
    assert not kept()


def test_a_run_ranks_only_the_newest_of_a_huge_backlog(new_session, monkeypatch):
    read = []
    monkeypatch.setattr(collection, "MAX_RANKED_TOKENS", 0)
    monkeypatch.setattr(text_features, "split_words", lambda x: read.extend(x) or split_words(x))
    session = new_session(user("Fix it."), *rounds(80), budget=2_000)

    assert ("def handler_79():\n" in read, "def handler_9():\n" in read) == (True, False)
    assert sent(session)[0]["content"].startswith("Fix it.")
    assert 1_000 < session.payload_tokens <= 2_000
