from ctxgc.django_internals.prepared import PreparedQuery
from ctxgc.models import Part, Session
from ctxgc.sessions.lookups import get_session
from tests.build import rounds, user


def columns(row):
    return vars(row) | {"_state": (row._state.db, row._state.adding)}


def test_a_session_comes_as_django_would_give_it(new_session, django_assert_num_queries):
    id = new_session(user("Go."), *rounds(40), budget=3_000, title="a\x00b").id
    usual = Session.objects.defer("envelope").get(id=id)
    with django_assert_num_queries(1):
        session = get_session(id)
        assert columns(session) == columns(usual)
        run, ledger = columns(session.last_run), session.last_run.ledger.text
    assert (run, ledger) == (columns(usual.last_run), usual.last_run.ledger.text)


def test_each_value_goes_to_its_own_place_every_time(new_session):
    @PreparedQuery
    def texts(last, session):
        parts = Part.objects.filter(session=session, kind="text", number__lte=last)
        return parts.order_by("number").values_list("text")

    first, second = new_session(user("a\x00"), user("b")), new_session(user("c"))
    assert texts(2, first.id) == [("a\x00",), ("b",)]
    assert texts(1, first.id) == [("a\x00",)]
    assert texts(2, second.id) == [("c",)]
    assert texts(2, "' OR 1=1") == []
