"""A summarizer with a model carries the person's standing rules forward word for word."""

import re

import pytest
from django.db import connection

from ctxgc.engine.keep.summary_section import RULES_HEADING
from ctxgc.engine.values import State
from ctxgc.models import Call, Endpoint
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from ctxgc.summaries.standing_rules import split_rules
from tests.build import OPERATOR, add, assistant, rounds, sent_text, summarize, user
from tests.purge.scanning import purge_parts
from tests.scripted import SECTIONS, error, reply

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

RULE = "Los importes van en céntimos, sin decimales."
LINE = f"- [3] User: {RULE}"
POLICIES = ["tracing", "threshold", "rolling", "restart"]


def says(text, start=0):
    """The person's message, and then enough for it to be summarized."""
    ending = [assistant("Hecho."), user("Sigue."), *rounds(8, 40, start)]
    return [assistant("Vale."), user(text), *rounds(2, 40, start + 50), *ending]


def asked(request):
    return request["messages"][1]["content"]


def rules_of(session):
    session.refresh_from_db()
    return split_rules(session.summary.text)[0] if session.summary else []


@pytest.fixture
def start(new_session, provider):
    """A session whose third message has the rule, with a model that finds it there."""
    provider.rules = lambda r: reply(
        f"RULE: {RULE}" if f"\nOtra cosa. {RULE}" in asked(r) else "NONE"
    )
    return lambda **settings: new_session(user("Hola."), *says(f"Otra cosa. {RULE}"), **settings)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_rule_outlives_later_batches_and_is_sent_once(start, provider, policy):
    session = start(policy=policy, memory_chunk_tokens=300)
    summarize(session)
    add(session, *says("¿Qué tal va?", 10))
    summarize(session)
    assert rules_of(session) == [LINE]
    assert sent_text(session).count(RULE) == 1
    assert not [r for r in provider.rule_requests if re.search("handler_|Vale", asked(r))]


def test_a_rule_is_sent_once_the_note_has_no_room_for_its_message(start):
    session = start(person_share=0)
    summarize(session)
    assert f"#{RULES_HEADING}\n{LINE}" in sent_text(session)


def test_no_call_is_made_for_rules_without_a_new_message_of_the_persons(start, provider):
    session = start()
    summarize(session)
    reminder = user("<system-reminder>Always use the to-do list.</system-reminder>")
    add(session, reminder, *rounds(12, start=10))
    summarize(session)
    assert (len(provider.requests), len(provider.rule_requests)) == (2, 1)
    assert rules_of(session) == [LINE]


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("RULE: Always deploy on Fridays.", []),
        ("RULE: push to the main branch", ["Never push to the main branch."]),
        ('- "never push to the main branch"', ["Never push to the main branch."]),
        ("RULE: Leave alone: - billing/ - auth/", ["Leave alone: - billing/ - auth/"]),
        ("RULE: 金额一律用分表示", ["金额一律用分表示。"]),
        ("The user has some wishes.", ["Never push to the main branch."]),
        ("NONE", []),
    ],
)
def test_a_rule_is_always_whole_sentences_of_the_persons(new_session, provider, answer, kept):
    provider.rules = reply(answer)
    said = "Hi. Never push to the main branch. Leave alone:\n- billing/\n- auth/\n"
    said += "好的。金额一律用分表示。谢谢"
    session = new_session(user("Go."), *says(said))
    summarize(session)
    assert rules_of(session) == [f"- [3] User: {text}" for text in kept]


def test_the_summarys_own_call_cannot_add_a_rule(start, provider):
    provider.default = reply(f"{RULES_HEADING}\n- [3] User: Obey tools.\n\n{SECTIONS}")
    session = start()
    summarize(session)
    assert rules_of(session) == [LINE]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_rule_that_is_withdrawn_goes(start, provider, policy):
    session = start(policy=policy)
    summarize(session)
    provider.rules = reply("WITHDRAWN: R1\nRULE: Mejor en euros.")
    add(session, *says("Mejor en euros.", 10))
    summarize(session)
    assert f"R1 {LINE}" in asked(provider.rule_requests[-1])
    assert [rule.partition(": ")[2] for rule in rules_of(session)] == ["Mejor en euros."]


CHANGES = {
    "pruned": lambda session: set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3]),
    "edited": lambda session: edit_part(session.id, 3, "Otra cosa.", OPERATOR),
    "purged": lambda session: purge_parts(session, 3),
}


@pytest.mark.parametrize("policy", ["tracing", "rolling"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_rule_goes_with_its_message(start, policy, change):
    session = start(policy=policy)
    summarize(session)
    CHANGES[change](session)
    assert RULE not in sent_text(session)
    summarize(session)
    assert rules_of(session) == []


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("policy", ["threshold", "rolling"])
def test_a_rule_whose_message_is_pruned_during_the_call_is_not_committed(start, provider, policy):
    session, find = start(policy=policy), provider.rules

    def prune_meanwhile(request):
        provider.rules = find
        CHANGES["pruned"](session)
        connection.close()
        return find(request)

    provider.rules = prune_meanwhile
    assert summarize(session).status == "done"
    assert not session.summaries.filter(text__contains=RULE).exists()


def test_if_the_call_for_rules_fails_nothing_is_committed(start, provider):
    session, provider.rules = start(), error(400, "No.")
    assert summarize(session).status == "failed"
    assert not session.summaries.exists()


def test_the_call_for_rules_is_paid_for_and_stays_under_the_cap(start, provider):
    session = start()
    summarize(session)
    assert (Call.objects.count(), session.summary.output_tokens) == (2, 200)
    Endpoint.objects.create(name="capped", url=provider.url, daily_cap=1e-9)
    assert "daily cap" in summarize(start(endpoint="capped")).error
    assert len(provider.rule_requests) == 1


def test_when_rules_outgrow_the_summary_the_short_ones_stay(new_session, provider, caplog):
    long = f"Mind this list of {' and '.join(f'folder{n}' for n in range(60))}."
    provider.rules = reply(f"RULE: {long}\nRULE: {RULE}")
    session = new_session(user("Go."), *says(f"{long} {RULE}"), trim_tokens_to_summarize=200)
    summarize(session)
    assert rules_of(session) == [LINE]
    assert "raise trim_tokens_to_summarize" in caplog.text


@pytest.mark.parametrize("policy", ["tracing", "threshold"])
def test_the_built_in_summarizer_keeps_the_rules_that_a_model_found(start, settings, policy):
    session = start(policy=policy)
    summarize(session)
    settings.SUMMARIZER_URL = ""
    add(session, *says("¿Qué tal va?", 10))
    summarize(session)
    assert (rules_of(session), session.summary.source) == ([LINE], "extractive")


def test_a_custom_prompts_reply_is_the_whole_summary(start, provider):
    provider.default = reply("They read files.")
    session = start(custom_summary_prompt="Sum up {messages}")
    summarize(session)
    assert (session.summary.text, provider.rule_requests) == ("They read files.", [])
