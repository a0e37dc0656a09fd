import itertools
import json

import pytest

from ctxgc.sessions.collect import collect
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    fates,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    user,
)
from tests.histories import IMAGE_URL
from tests.providers import check_openai, openai_tokens


def code(words, seed):
    return "\n".join(f"    {line}" for line in filler(words, seed).split("\n"))


def write(id, text):
    return [assistant(None, call(id, "write", path="check.py", text=text)), result(id, "Written.")]


def test_of_two_versions_of_a_script_the_newer_stays_whole_and_the_older_goes(new_session):
    shared = code(400, 90)
    versions = [*write("a", f"# one\n{shared}\nEND"), *write("b", f"# two\n{shared}\nEND")]
    session = new_session(user("Go."), *versions, *rounds(20), budget=4000, keep_last_n_messages=2)
    assert versions[2] in sent(session)
    assert fates(session)[2] == "collected"


def test_of_a_long_output_the_code_outlives_the_noise_around_it(new_session):
    listing = code(120, 92)
    output = f"START\n{filler(2500, 93)}\n{listing}\n{filler(2500, 94)}\nEND"
    first = [assistant(None, call("r")), result("r", output)]
    session = new_session(user("Go."), *first, *rounds(6), budget=3000, keep_last_n_messages=2)
    assert fates(session)[3] == "clipped"
    assert listing in sent_text(session)
    assert part(session, 3).stub_tokens < 600


def test_a_rule_and_a_fact_outlive_later_small_talk(new_session):
    rule = "Never book anything that leaves before nine."
    fact = "I broke my ankle last Tuesday, so we need 2 aisle seats."
    talk = [
        message
        for n in range(150)
        for message in (assistant(f"{filler(12, 2 * n)}!"), user(f"{filler(12, 2 * n + 1)}, you!"))
    ]
    early = [user("Hi."), assistant("Hello."), user(rule), assistant("Noted."), user(fact)]
    session = new_session(*early, *talk, budget=1200, enabled=False)
    assert rule in sent_text(session)
    assert fact in sent_text(session)
    assert talk[1]["content"] not in sent_text(session)


def test_a_tail_that_reaches_past_the_mark_gives_way_so_that_runs_stay_rare(new_session):
    session = new_session(user("Go."), budget=4000)
    history = rounds(30, 600)
    for start in range(0, len(history), 2):
        add(session, *history[start : start + 2])
    assert session.run_count < 12
    assert "TAIL" in session.last_run.concessions
    assert sent(session)[-2:] == history[-2:]


def test_older_work_survives_a_result_that_is_larger_than_the_budget(new_session):
    script = code(300, 95)
    session = new_session(user("Go."), *write("a", script), budget=4000)
    add(session, assistant(None, call("big")), result("big", filler(30_000)))
    assert script in json.loads(part(session, 2).text)["text"]
    assert [fates(session)[number] for number in (2, 5)] == ["live", "clipped"]


def test_a_collection_that_is_asked_for_stops_at_the_mark_or_below(new_session):
    session = new_session(
        user("Go."), *(m for n in range(40) for m in write(f"w{n}", code(200, n)))
    )
    assert collect(session.id, OPERATOR, budget=6000).tokens_after <= 0.7 * 6000
    assert collect(session.id, OPERATOR) is None


def test_parts_without_words_can_be_swept(new_session):
    history = [m for _ in range(200) for m in (assistant("…" * 20), user("?!" * 20))]
    assert 0 < new_session(user("!"), *history, budget=1000).payload_tokens <= 1000


def test_a_turn_whose_clips_are_smaller_than_its_masks_is_made_to_fit(new_session):
    asked = assistant("😀" * 2000, call("a", text="溻篔碱漖矼凱" * 60))
    session = new_session(user("Go."), asked, result("a", [IMAGE_URL] * 9), budget=160)
    assert session.payload_tokens <= 160


def test_a_document_that_is_too_large_to_stay_takes_nothing_with_it(new_session):
    document = {"type": "file", "file": {"file_id": "file-1"}}
    history = [*rounds(20), assistant("Send it."), user([document]), *rounds(1, start=20)]
    session = new_session(user("Go."), *history, budget=4000, keep_last_n_messages=2)
    assert session.parts.get(kind="blob").fate != "live"
    assert session.payload_tokens > 1500


@pytest.mark.parametrize("inband", [False, True])
def test_odd_parts_are_swept_into_a_valid_payload(new_session, inband):
    chinese = "".join(f"{chr(0x4E00 + n)}的事情{n}。" for n in range(300))
    arguments = [json.dumps({"n": [*range(300)]}), '{"a": NaN', json.dumps({"t": [[chinese]]})]
    outputs = [chinese, "\n" * 900, [{"type": "text", "text": code(300, 1)}, IMAGE_URL]]
    sealed = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "Q" * 300}]}
    history = [
        message
        for n, (text, output) in enumerate(itertools.product(arguments, outputs))
        for message in (
            assistant(None, {"id": f"o{n}", "function": {"name": "f", "arguments": text}}) | sealed,
            result(f"o{n}", output),
        )
    ]
    session = new_session(user("Go."), *history, *rounds(1), budget=6000, inband_metadata=inband)
    check_openai(request := body(session))
    assert openai_tokens(request) <= session.payload_tokens <= 6000
    kept = [m for m in request["messages"][:-2] if m.get("tool_calls")]
    assert kept
    assert all(message["reasoning_details"] == sealed["reasoning_details"] for message in kept)
