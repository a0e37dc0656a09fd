import json

from ctxgc.demo import load_demo
from ctxgc.engine.values import Dialect
from ctxgc.models import Call, Part
from ctxgc.ops.alerts import alerts
from tests.build import body
from tests.docs.manual import examples
from tests.engine.replaying import payloads
from tests.processes import ROOT
from tests.providers import check_anthropic, check_openai


def test_each_demo_session_is_loaded_once_collected_and_summarized_with_no_model(owner, provider):
    load_demo(owner)
    load_demo(owner)
    assert owner.sessions.count() == 3
    for session in owner.sessions.all():
        assert session.run_count >= 3
        assert session.health == "ok"
        check_openai(body(session))
        check_anthropic(body(session, Dialect.ANTHROPIC))
    assert all(session.last_run.summary_shown for session in owner.sessions.all())
    assert "Chicago" in Part.objects.get(state="PINNED").text
    assert not Call.objects.exists()
    assert not any(alert.cases for alert in alerts())


def test_the_manuals_worked_example_is_what_the_collector_writes():
    history = json.loads((ROOT / "ctxgc" / "demo" / "support-chat.json").read_text())["messages"]
    first = next(sent for sent in payloads(*history, budget=3_000) if sent.turn.runs)
    (shown,) = (text for place, text in examples("text").items() if "collector" in place)
    assert (first.note, first.turn.runs[0].before.tokens) == (shown.strip(), 4_375)
