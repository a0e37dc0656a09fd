import pytest

from ctxgc.llm.catalogue import model_prices
from ctxgc.models import Exchange, Session
from ctxgc.sessions.spending import costs_of
from tests.build import rounds, user
from tests.processes import eventually
from tests.scripted import error


def test_a_request_is_charged_as_reported_unless_it_failed(ask, upstream):
    history = user("Go."), *rounds(20)
    ask(*history, model="gpt-4o", Budget=2000)
    upstream.default = lambda request: error(429, "Slow down")
    ask(*history, model="gpt-4o", Budget=2000)
    eventually(lambda: Exchange.objects.count() == 2)
    costs, answered = costs_of(Session.objects.get()), Exchange.objects.get(status=200)
    bill = model_prices("gpt-4o").reported(answered.input_tokens, answered.cache_read_tokens, 0)
    assert (costs.request_count, costs.estimated) == (1, False)
    assert costs.sent_cost == pytest.approx(bill.dollars)
    assert costs.whole_cost > 2 * costs.sent_cost


def test_an_observed_request_saves_nothing(ask):
    ask(user("Go."), *rounds(20), model="gpt-4o", Budget=2000, Mode="observe")
    eventually(Exchange.objects.exists)
    session = Session.objects.get()
    assert 0 < session.sent_cost == session.whole_cost
