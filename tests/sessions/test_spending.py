import pytest

from ctxgc.engine.prices import RequestSize, reported_costs
from ctxgc.lab.comparison import build_comparison, replay_input_from_session
from ctxgc.lab.scoring.trials import Contender, Method
from ctxgc.llm.catalogue import model_prices
from ctxgc.models import Call, Session
from ctxgc.ops.totals import read_totals
from ctxgc.sessions.spending import costs_of
from tests.build import add, rounds, summarize, system, user
from tests.web.pages import url, words

CLAUDE = "claude-sonnet-4-5"


@pytest.fixture
def live(new_session):
    """A session that is appended to turn by turn."""

    def make(turns, **options):
        session = new_session(system("Be brief."), user("Go."), model=CLAUDE, **options)
        for turn in range(turns):
            add(session, *rounds(1, start=turn))
        return session

    return make


def test_the_running_totals_agree_with_a_replay(live):
    session = live(30, budget=4000, enabled=False)
    asked = build_comparison(["tracing"], [])
    scores = {
        c: outcome.score
        for c, outcome in asked.trials(asked.subject(replay_input_from_session(session)))
    }
    costs = costs_of(session)
    assert (costs.request_count, costs.estimated) == (30, True)
    assert costs.whole_cost == pytest.approx(scores[Contender(Method.NONE)].dollars, rel=0.01)
    replayed = scores[Contender(Method.POLICY, "tracing")]
    assert replayed.runs > 1
    assert costs.sent_cost == pytest.approx(replayed.dollars, rel=0.01)


def test_with_no_run_nothing_is_saved_and_a_history_brought_whole_is_no_request(live, new_session):
    assert costs_of(live(8)).net == 0
    assert new_session(user("Go."), *rounds(20), budget=2000).request_count == 0


def test_both_pages_say_when_collecting_loses_money(live, client, owner):
    session = live(14, policy="expiry")
    client.force_login(owner)
    lost = f"≈ ${costs_of(session).net:.4f} lost"
    for address in ("/", url(session)):
        said = words(client.get(address))
        assert lost in said
        assert "Estimated: no usage was reported." in said


def test_summaries_count_against_the_saving(live, provider):
    session = live(14)
    summarize(session)
    paid = sum(Call.objects.values_list("cost", flat=True))
    assert 0 < paid == pytest.approx(session.summary_cost)
    assert read_totals(Session.objects.all()).costs == costs_of(session)
    assert costs_of(session).paid == pytest.approx(session.sent_cost + paid)


@pytest.mark.parametrize(
    ("read", "written", "whole"),
    [
        (9_000, 1_000, (49_000, 1_000)),  # a warm cache would have held the history too
        (0, 10_000, (0, 50_000)),  # a lapsed one would not
        (0, 0, (0, 0)),  # nor one that the client does not ask for
    ],
)
def test_the_whole_history_gets_the_cache_that_the_payload_got(read, written, whole):
    prices = model_prices(CLAUDE)
    costs = reported_costs(
        prices, RequestSize(5_000, 4_500), RequestSize(25_000, 24_500), 10_000, read, written
    )
    assert costs[0] == prices.reported(10_000, read, written).dollars
    assert costs[1] == pytest.approx(prices.reported(50_000, *whole).dollars)
