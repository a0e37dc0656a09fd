from ctxgc.models import Exchange, Session
from ctxgc.sessions.setup import Setup, configure
from tests.build import OPERATOR, assistant, user
from tests.processes import eventually


def test_a_request_is_logged_only_when_it_replaces_a_setting_that_someone_chose(ask):
    history = [user("Go.")]

    def turn(number):
        ask(*history, model=f"m{number}", Budget=5_000 + number, Session="job")
        eventually(lambda: Exchange.objects.count() == number)
        history.extend([assistant("ok"), user(f"Step {number}.")])

    for number in (1, 2, 3):
        turn(number)
    session = Session.objects.get()
    assert not session.runs.exists()
    configure(session.id, Setup(budget=9_000), OPERATOR)
    for number in (4, 5, 6):
        turn(number)
    assert list(session.runs.order_by("number").values_list("actor", "settings_changed")) == [
        ("dana", {"budget": [5_003, 9_000]}),
        ("bot-1", {"model": ["m3", "m4"], "budget": [9_000, 5_004]}),
    ]
