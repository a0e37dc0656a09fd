"""When each policy summarizes, and when the summary enters the payload."""

import re

import pytest

from ctxgc.engine.values import State
from ctxgc.sessions.collect import collect
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import reset, revert
from ctxgc.summaries.queries import active_job
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    chat,
    filler,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    system,
    user,
    work,
)
from tests.histories import IMAGE_URL, PIXEL
from tests.providers import check_openai, openai_tokens
from tests.scripted import prompt_size, reply


def test_threshold_only_queues_and_the_payload_changes_when_the_summary_lands(
    new_session, provider
):
    history = [system("Be careful."), user("Go."), *rounds(26)]
    session = new_session(*history, policy="threshold", window=8000, reply_reserve=500)
    assert sent(session) == history
    assert active_job(session).trigger == "fraction"

    assert work(session).status == "done"
    payload = sent(session)
    assert (payload[:2], payload[4:]) == (history[:2], history[-10:])
    assert payload[3]["role"] == "user"
    assert re.match(r"\[Background, not a request.*Reply 1\.", payload[3]["content"], re.DOTALL)
    run = session.last_run
    assert (run.kind, run.trigger, run.input_tokens, run.output_tokens) == (
        "summary",
        "fraction",
        prompt_size(provider.requests[0]),
        100,
    )
    assert run.cost == pytest.approx((run.input_tokens * 0.15 + 100 * 0.6) / 1e6)


def test_at_the_budget_the_sweep_steps_in_without_waiting(new_session, provider):
    session = new_session(user("Go."), *rounds(30), policy="threshold", budget=3000)
    assert openai_tokens(body(session)) <= 3000
    assert not provider.requests
    work(session)
    assert filler(200, 0) in provider.prompts[0]


def test_restart_replaces_all_else_above_forty_messages_and_counts_again(new_session, provider):
    session = new_session(user("Go."), *chat(19, 20), assistant("Ok."), policy="restart")
    assert active_job(session) is None
    add(session, user("And now?"))
    assert work(session).trigger == "messages"
    assert sent(session)[3:] == [assistant("Ok."), user("And now?")]
    add(session, *chat(20, 20))
    assert active_job(session) is None
    add(session, assistant("Ok."))
    assert active_job(session)


def test_tracing_summarizes_what_it_collected_and_lets_it_in_with_the_next_run(
    new_session, provider
):
    session = new_session(user("Go."), *rounds(30), budget=4000)
    before = sent(session)
    work(session)
    assert sent(session) == before
    assert filler(200, 0) in provider.prompts[0]
    assert filler(200, 29) not in provider.prompts[0]
    add(session, *rounds(8, start=30))
    assert "Reply 1." in sent_text(session)
    assert openai_tokens(body(session)) <= 4000


def test_the_summary_after_a_collection_on_request_leaves_what_that_kept(new_session, provider):
    session = new_session(user("Go."), *rounds(30), keep_last_n_messages=2)
    collect(session.id, OPERATOR, budget=4000)
    before = sent(session)
    work(session)
    assert provider.requests
    assert session.jobs.get().trigger == "collection"
    assert sent(session) == before


@pytest.mark.parametrize("policy", ["tracing", "expiry", "threshold", "rolling", "restart"])
def test_a_summary_that_is_asked_for_enters_at_once_and_a_second_makes_no_call(
    new_session, provider, policy
):
    session = new_session(system("Be careful."), user("Don't commit."), *rounds(12), policy=policy)
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[6])
    summarize(session)
    text, calls = sent_text(session), len(provider.requests)
    assert all(
        kept in text for kept in ("Be careful.", "Don't commit.", filler(200, 1), f"Reply {calls}.")
    )
    assert filler(200, 2) not in text
    check_openai(body(session))
    summarize(session)
    assert len(provider.requests) == calls


@pytest.mark.parametrize(("pending", "batches"), [(1, []), (12, [5, 5, 2]), (11, [5, 5])])
def test_rolling_folds_memories_in_batches(new_session, provider, pending, batches):
    older = chat(40, 40)[: 5 * pending + 10]
    session = new_session(user("Go."), *older, policy="rolling")
    job = work(session)
    assert session.memories.count() == pending
    assert [summary.memories.count() for summary in session.summaries.order_by("number")] == batches
    assert job.batches_done == job.batches == pending + len(batches)
    assert active_job(session) is None

    summarize(session)
    assert not session.memories.filter(status="waiting").exists()


def test_the_default_prompt_keeps_finished_and_dropped_work_apart_from_open(new_session, provider):
    summarize(new_session(user("Go."), *rounds(8), policy="threshold"))
    assert ", ".join(re.findall(r"^## (.+)", provider.prompts[0], re.MULTILINE)) == (
        "Goal, Rules and preferences, Decisions, Done, Cancelled, Open, Exact values"
    )


def test_beside_the_note_the_default_prompt_asks_only_for_what_that_lacks(new_session, provider):
    summarize(new_session(user("Go."), *rounds(8)))
    asked = re.findall(r"^## (.+)", provider.prompts[0], re.MULTILINE)
    assert asked == ["Findings", "Decisions", "Cancelled", "Open"]


@pytest.mark.parametrize(
    "text",
    [
        "## Objetivo\nLeer.\n## Decisiones\n-\n## Hecho\nLeyó los archivos.\n## Pendiente\n-",
        "**目标**\n读取文件。\n**决定**\n-\n**已完成**\n已读取。\n**待办**\n-",
        "Ziel\n- Lesen.\nEntscheidungen\n-\nErledigt\n- Gelesen.\nOffen\n-",
        "目标：读取文件。\n决定：无\n已完成：已读取。\n待办：无",
    ],
)
@pytest.mark.parametrize("policy", ["tracing", "threshold"])
def test_a_summary_is_in_the_conversations_language(new_session, provider, policy, text):
    provider.default = reply(text)
    session = new_session(user("Lee los archivos."), *rounds(8), policy=policy)
    assert summarize(session).status == "done"
    assert session.summary.text == text
    assert "in the language of the conversation" in provider.prompts[0]


def test_each_batch_is_given_the_summary_before_it(new_session, provider):
    session = new_session(
        user("Go."), *rounds(20), memory_chunk_tokens=300, loop_if_memories_exceed=5
    )
    summarize(session)
    assert len(provider.requests) == 3
    assert ["Reply 1." in provider.prompts[1], "Reply 2." in provider.prompts[2]] == [True, True]


@pytest.mark.parametrize("policy", ["threshold", "rolling", "restart"])
def test_every_replaced_word_goes_into_exactly_one_batch_that_fits_the_window(
    new_session, provider, policy
):
    def numbered(tag, count):
        return " ".join(f"w{tag}x{n}" for n in range(count))

    history = [user("Go.")]
    for n, count in enumerate([250] * 10 + [12_000] + [5] * 6):
        history += [assistant(None, call(f"c{n}")), result(f"c{n}", numbered(n, count))]
    session = new_session(*history, policy=policy, summarizer_window=8000, keep_last_n_messages=0)
    summarize(session)
    words = re.findall(r"w\d+x\d+", "\n".join(provider.prompts))
    assert sorted(words) == sorted(w for m in history[2:-2:2] for w in m["content"].split())
    assert all(openai_tokens(r) + r["max_tokens"] <= 8000 for r in provider.requests)
    assert not any("tools" in request for request in provider.requests)


def test_pins_above_the_trigger_do_not_make_every_turn_pay(new_session, provider):
    session = new_session(user("Go."), *chat(1, 600), policy="threshold", trigger_tokens=1000)
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[2, 3])
    for n in range(10):
        add(session, *chat(1, 15, start=n + 5))
        if active_job(session):
            work(session)
    assert len(provider.requests) <= 1
    assert session.health == "above_trigger"


def test_a_chosen_range_is_summarized_and_nothing_else(new_session, provider):
    session = new_session(user("Go."), *rounds(12))
    summarize(session, messages=(4, 7))
    assert [filler(200, n) in sent_text(session) for n in range(4)] == [True, False, False, True]


def test_a_summary_with_no_room_is_left_out_and_the_payload_fits(new_session, provider):
    session = new_session(
        user(filler(200)), *rounds(12), policy="threshold", keep_last_n_messages=0
    )
    summarize(session)
    assert "SUMMARY" in collect(session.id, OPERATOR, budget=380).concessions
    assert openai_tokens(body(session)) <= 380


def test_the_policys_model_and_system_prompt_are_used_and_media_is_only_named(
    new_session, provider
):
    options = {"summarization_model": "small", "system_prompt": "Be terse. [CHAT_SUMMARY]"}
    shown = user([IMAGE_URL])
    start = [user("Go."), assistant("Show me."), shown, assistant("Seen."), user("On.")]
    summarize(new_session(*start, *rounds(12), **options))
    (request,) = provider.requests
    assert (request["model"], request["messages"][0]["content"]) == ("small", "Be terse. None yet.")
    assert "[image: image/png, 1×1]" in provider.prompts[0]
    assert PIXEL not in provider.prompts[0]


def test_with_summaries_off_a_trigger_queues_nothing(new_session):
    options = {"policy": "threshold", "trigger_tokens": 1000}
    sessions = [
        new_session(user("Go."), *rounds(12), enabled=on, **options) for on in (True, False)
    ]
    assert [session.jobs.count() for session in sessions] == [1, 0]


def sends_whole(session, messages):
    text = sent_text(session)
    return all(message["content"] in text for message in messages)


@pytest.mark.parametrize("policy", ["threshold", "rolling"])
def test_the_last_ten_messages_stay_whenever_they_fit(new_session, provider, policy):
    history = [user("Go.")]
    session = new_session(*history, policy=policy, model="gpt-4")
    for message in chat(12, 490):
        add(session, message)
        history.append(message)
        assert sends_whole(session, history[-10:])
        if active_job(session):
            work(session)
        assert sends_whole(session, history[-10:])
        assert openai_tokens(body(session)) <= 6554
    assert session.summary


def test_last_messages_that_do_not_all_fit_give_way_oldest_first_and_come_back(new_session):
    history = [user("Go."), *chat(8, 490)]
    session = new_session(*history, policy="threshold", budget=4000)
    assert sends_whole(session, history[-7:])
    assert "TAIL" in session.last_run.concessions
    history += chat(2, 490, start=8)
    configure(session.id, Setup(budget=5600), OPERATOR)
    add(session, *history[-4:])
    assert sends_whole(session, history[-10:])


@pytest.mark.parametrize("words", [1, 60])
@pytest.mark.parametrize("tokens", [0, 1000], ids=["alone", "with a token trigger that holds"])
def test_the_message_trigger_fires_at_its_number_however_short_they_are(
    new_session, provider, words, tokens
):
    options = {"policy": "threshold", "trigger_messages": 20, "trigger_tokens": tokens}
    session = new_session(system(filler(5000)), user("Go."), *chat(9, words)[:-1], **options)
    assert active_job(session) is None
    add(session, user("Twenty."))
    job = work(session)
    assert (job.status, job.trigger) == ("done", "messages")
    assert "Reply 1." in sent_text(session)
    add(session, *chat(10, 1)[:-1])
    assert active_job(session) is None


def test_what_a_reset_or_a_revert_brings_back_is_counted_again(new_session, provider):
    session = new_session(user("Go."), *chat(22, 20), policy="restart")
    work(session)
    add(session, *chat(21, 20, start=22))
    work(session)
    revert(session.id, 1, OPERATOR)
    add(session, assistant("Ok."))
    assert work(session).trigger == "messages"
    reset(session.id, OPERATOR)
    add(session, user("And now?"))
    assert work(session).trigger == "messages"
