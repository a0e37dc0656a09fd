import pytest

from ctxgc.models import Purge, Session
from tests.build import assistant, sent, user
from tests.purge.scanning import SECRET


@pytest.fixture
def leaky(new_session):
    return new_session(user(SECRET), assistant("Ok."))


def test_an_operator_previews_purges_and_reads_the_entries(api_as, leaky):
    api, asked = api_as("operator"), {"kind": "string", "string": SECRET}
    assert api.ok("POST", "/purges/preview", asked)["places"] == {"messages": 1, "parts": 1}
    entry = api.ok("POST", "/purges", asked)
    assert (entry["status"], entry["places"]) == ("done", {"messages": 1, "parts": 1})
    api.ok("POST", "/purges", {"kind": "parts", "session": leaky.id, "message_ids": [2]})
    assert sent(leaky) == [user("[purged]"), assistant("[purged]")]
    api.ok("POST", "/purges", {"kind": "sessions", "session": leaky.id})
    assert not Session.objects.exists()
    viewer = api_as("viewer")
    assert viewer.ok("GET", viewer.ok("GET", "/purges?limit=2")["next"])["purges"] == [entry]
    assert viewer.ok("GET", f"/purges/{entry['id']}") == entry


@pytest.mark.parametrize("role", ["viewer", "agent"])
@pytest.mark.parametrize("path", ["/purges", "/purges/preview"])
def test_no_other_role_may(api_as, leaky, role, path):
    assert api_as(role)("POST", path, {"kind": "sessions", "session": leaky.id}).status_code == 403


def test_a_field_that_is_missing_or_misplaced_never_widens_the_purge(api_as, leaky):
    api = api_as("operator")
    for asked in (
        {"kind": "sessions", "session": leaky.id, "part_ids": [1]},
        {"kind": "parts", "session": leaky.id},
        {"kind": "parts", "session": leaky.id, "part_ids": [9]},
        {"kind": "string", "string": SECRET, "session": ""},
        {"kind": "string"},
        {"kind": "sessions"},
    ):
        assert api("POST", "/purges", asked).status_code == 422
    assert not Purge.objects.exists()
