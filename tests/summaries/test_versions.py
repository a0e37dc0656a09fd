import pytest

from ctxgc.engine.values import State
from ctxgc.errors import BadInput, NotFound, Refused
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.setup import Setup, create_child
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.editing import override, reset, revert
from tests.build import (
    OPERATOR,
    add,
    filler,
    part,
    rounds,
    sent,
    sent_text,
    summarize,
    system,
    user,
    work,
)

HISTORY = [user("Go."), *rounds(20)]


@pytest.fixture
def session(new_session, provider):
    """Summarized in three versions, of five rounds each."""
    session = new_session(*HISTORY, policy="threshold", memory_chunk_tokens=300)
    summarize(session)
    return session


def test_each_version_is_linked_to_the_parts_that_it_covers(session):
    covered = [
        sorted(s.spans.values_list("part__number", flat=True))
        for s in session.summaries.order_by("number")
    ]
    assert [number for numbers in covered for number in numbers] == list(range(2, 47))
    assert (session.summary.predecessor.number, session.summary.author) == (2, "gpt-4o-mini")


def test_an_override_takes_the_summarys_place_and_the_next_batch_starts_from_it(session, provider):
    override(session.id, "We are half way.", OPERATOR)
    assert "We are half way." in sent_text(session)
    assert filler(200, 0) not in sent_text(session)
    add(session, *rounds(2, start=20))
    summarize(session)
    assert "We are half way." in provider.prompts[-1]


def test_a_revert_brings_back_what_the_version_does_not_cover(session):
    revert(session.id, 1, OPERATOR)
    assert "Reply 1." in sent_text(session)
    assert [filler(200, n) in sent_text(session) for n in (0, 9, 14)] == [False, True, True]


def test_a_reset_clears_summary_and_coverage_and_can_be_undone(session):
    before = sent(session)
    reset(session.id, OPERATOR)
    assert sent(session) == HISTORY
    assert not session.parts.exclude(coverage="").exists()
    undo(session.id, OPERATOR)
    add(session)
    assert (sent(session), session.summary.number) == (before, 3)


def test_undoing_a_summary_brings_the_originals_back(session):
    undo(session.id, OPERATOR)
    assert sent(session) == HISTORY


@pytest.mark.parametrize("change", ["prune", "edit"])
def test_changing_a_covered_part_withdraws_the_versions_that_quote_it(session, provider, change):
    if change == "prune":
        set_state(session.id, State.PRUNED, OPERATOR, part_ids=[25])
    else:
        edit_part(session.id, 25, "Corrected.", OPERATOR)
    assert [s.stale for s in session.summaries.order_by("number")] == [False, True, True]
    assert "Reply 1." in sent_text(session)
    assert filler(200, 8) in sent_text(session)

    assert work(session).status == "done"
    rebuilt = "\n".join(provider.prompts[3:])
    assert [filler(200, n) in rebuilt for n in (0, 7, 8)] == [False, False, True]
    assert ("Corrected." in rebuilt) == (change == "edit")
    assert not session.summary.stale


@pytest.mark.parametrize("change", ["prune", "edit"])
def test_undoing_the_change_makes_the_summary_sound_again(session, change):
    before = sent(session)
    for _ in range(2):
        if change == "prune":
            set_state(session.id, State.PRUNED, OPERATOR, part_ids=[25])
        else:
            edit_part(session.id, 25, "Corrected.", OPERATOR)
        undo(session.id, OPERATOR)
    assert sent(session) == before
    assert not session.summaries.filter(stale=True).exists()
    assert part(session, 25).coverage == "summary"


def test_a_rebuild_starts_from_the_originals(session, provider):
    summarize(session, rebuild=True)
    assert provider.prompts[3] == provider.prompts[0]
    assert "Reply 6." in sent_text(session)


def test_an_empty_or_oversized_override_and_an_unknown_version_are_refused(session):
    for text in (" \n", filler(70_000)):
        with pytest.raises(BadInput):
            override(session.id, text, OPERATOR)
    with pytest.raises(NotFound, match="no version 9"):
        revert(session.id, 9, OPERATOR)


def test_a_sub_agent_starts_with_its_parents_summary_and_is_collected_on_its_own(session, owner):
    before = sent(session)
    child = create_child(session.id, owner, OPERATOR, Setup(budget=3000))
    add(child, system("You search."), user("Find the bug."))
    assert [message["role"] for message in sent(child)] == ["system", "user"]
    assert "Reply 3." in sent(child)[1]["content"]
    assert sent(child)[1]["content"].endswith("Find the bug.")
    add(child, *rounds(20, start=50))
    assert (child.policy.name, child.overrides) == ("threshold", session.overrides)
    assert child.payload_tokens <= 3000
    assert sent(session) == before


def test_an_agent_cannot_bring_pruned_text_back_by_a_revert(session):
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[25])
    with pytest.raises(Refused, match="pruned or edited"):
        revert(session.id, 3, Actor("bot", ActorKind.AGENT))
