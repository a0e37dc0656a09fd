from ctxgc.models import Exchange, Session
from tests.build import assistant, system, user
from tests.processes import eventually
from tests.purge.scanning import SECRET, purge_session, purge_string
from tests.scripted import error


def test_the_model_gets_no_purged_string_and_a_purged_session_is_only_passed_on(ask, upstream):
    history = [user(SECRET), assistant("ok"), user("More.")]
    ask(*history[:1])
    eventually(Exchange.objects.exists)
    purge_string()
    ask(*history)
    assert upstream.requests[-1]["messages"] == [user("[purged]"), *history[1:]]
    eventually(lambda: Exchange.objects.count() == 2)

    purge_session(Session.objects.get())
    history += [assistant("ok"), user("Still there?")]
    assert ask(*history).status_code == 200
    assert upstream.requests[-1]["messages"] == history
    eventually(Exchange.objects.exists)
    assert "was purged" in Exchange.objects.get().fault
    assert not Session.objects.exists()


def test_purging_an_unanswered_session_keeps_out_no_other_with_system_text(ask, upstream):
    upstream.script = [error(500, "Oops")]
    ask(system("Be kind."), user("One."))
    purge_session(Session.objects.get())
    ask(system("Be kind."), user("Two."))
    assert Session.objects.get().title == "Two."
