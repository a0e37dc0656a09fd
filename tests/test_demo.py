from ctxgc.demo import load_demo
from ctxgc.engine.values import Dialect
from ctxgc.models import Call, Part
from ctxgc.queries.attention import alerts
from tests.build import body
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
