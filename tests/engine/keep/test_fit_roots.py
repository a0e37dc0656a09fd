"""What gives way when there is too little room, and what never does."""

import json
from itertools import chain

import pytest

from ctxgc.engine.keep import fit_roots
from ctxgc.engine.layout.build import measure_payload
from ctxgc.engine.policy import BUILT_IN_POLICIES
from tests.build import assistant, chat, filler, result, rounds, system, user
from tests.engine.replaying import last_payload, payloads, step


def written(messages):
    """Each text, thought and call of the model's."""
    return {
        json.dumps(each)
        for message in messages
        if message["role"] == "assistant"
        for each in (
            message["content"],
            message.get("reasoning_content"),
            *message.get("tool_calls", ()),
        )
        if each and not (isinstance(each, str) and each.startswith("[") and "\n" not in each)
    }


@pytest.mark.parametrize("policy", [name for name in BUILT_IN_POLICIES if name != "expiry"])
def test_the_models_words_are_whole_or_absent(policy):
    history = [user("Go.")]
    for n in range(25):
        call, output = step("Write", "Updated it.", path=f"m{n}.py", text=filler(100 * n, n))
        call |= {"content": f"{filler(90, n)}\n```\n{filler(200, n + 50)}\n```\nThen this."}
        history += [call | {"reasoning_content": filler(80, n + 100)}, output]
    for each in payloads(*history, budget=2_500, policy=policy, memory_chunk_tokens=100):
        assert written(each.messages) <= written(history)


@pytest.mark.parametrize("policy", BUILT_IN_POLICIES)
def test_a_newest_call_that_cannot_fit_goes_and_its_result_is_quoted_last(policy):
    huge = step("Write", "Error: the disk is full", path="big.txt", text=filler(9_000))
    sent = last_payload(user("Write it."), *rounds(2), *huge, policy=policy)
    assert "big.txt\nError: the disk is full</tool_output>" in sent.messages[-1]["content"]
    assert user("Write it.") in sent.messages


def test_a_payload_that_ends_on_the_note_is_extended_from_there():
    huge, late = step("Write", "Done.", text=filler(9_000))
    sent = payloads(user("Go."), *rounds(2), huge, late, assistant("Hm."), late, system("Hurry."))
    assert sent[-1].messages[: len(sent[-2].messages)] == sent[-2].messages


def test_a_result_that_can_fit_is_seen_whole_once_and_the_note_returns_afterwards():
    paid, large = step("pay", "Paid.", to="Nordvik"), step("Read", filler(3_420), path="a.txt")
    sent = payloads(user("Go."), *paid, *rounds(30), *large, *rounds(3, start=40))
    (seen,) = (each for each in sent if each.messages[-1] == large[1])
    assert "Nordvik" not in seen.text
    assert "pay to=Nordvik" in sent[-1].note


def test_many_kept_calls_give_way_oldest_first_in_a_few_tries(monkeypatch):
    tries = []
    monkeypatch.setattr(
        fit_roots, "measure_payload", lambda h: tries.append(h) or measure_payload(h)
    )
    kept = [step("note", f"n{n}") for n in range(100)]
    history = [user("Go."), *chain(*kept), *step("Read", filler(3_300), path="a.txt")]
    sent = last_payload(*history, keep_always=["note"], done_share=0.0)
    stays = [output in sent.messages for _, output in kept]
    assert stays == sorted(stays)
    assert 0 < sum(stays) < 50
    assert len(tries) < 15


def test_a_request_is_clipped_only_if_it_cannot_fit_by_itself():
    start = [system("Be kind."), user("hi"), assistant("Hello.")]
    large, huge = (user(f"Start. {filler(words)} End.") for words in (3_000, 9_000))
    assert large in last_payload(*start, large, *rounds(10)).messages
    clipped = last_payload(*start, huge, *rounds(10))
    assert "Start." in clipped.text
    assert " End." in clipped.text
    assert clipped.turn.runs == () or "REQUEST" in [
        c.name for c in clipped.turn.runs[0].concessions
    ]


@pytest.mark.parametrize(
    "opening",
    [[user(filler(12_600))], [user(filler(28, n)) for n in range(400)]],
    ids=["a document", "many messages"],
)
def test_a_large_opening_leaves_room_for_the_conversation(opening):
    talk = chat(20, 150, start=500)
    sent = payloads(*opening, *talk, budget=16_000)
    assert all(message in sent[-1].messages for message in talk[-24:])
    assert sum(len(each.turn.runs) for each in sent) <= 4


@pytest.mark.parametrize("budget", range(1_120, 1_220, 20))
def test_the_request_outlasts_the_messages_before_it_when_a_late_result_follows(budget):
    asked = [user(f"Step {n}. {filler(400, n)}") for n in range(4)]
    history = [system(filler(900)), user("Go."), assistant("Ready."), *asked]
    sent = last_payload(*history, result("late", filler(3_000)), budget=budget)
    assert "Step 3." in sent.text
