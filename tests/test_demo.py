from ctxgc.demo import load_demo
from ctxgc.engine.values import Dialect
from tests.build import body
from tests.providers import check_anthropic, check_openai


def test_each_demo_session_is_loaded_once_and_has_been_collected_several_times(owner):
    load_demo(owner)
    load_demo(owner)
    assert owner.sessions.count() == 3
    for session in owner.sessions.all():
        assert session.run_count >= 3
        assert session.health == "ok"
        check_openai(body(session))
        check_anthropic(body(session, Dialect.ANTHROPIC))
