"""Many at once on one session."""

from ctxgc.client import Client
from ctxgc.models import Run, Session
from ctxgc.sessions.collect import collect
from tests.build import OPERATOR
from tests.faults.agents import check_data
from tests.processes import eventually


def test_sixteen_writers_in_two_processes_share_a_session_that_is_collected_and_pinned(
    installation, server, new_token, fleet_at
):
    token = new_token()
    first = installation.serve(CTXGC_DATABASE_POOL_SIZE="12")  # the least, with a worker inside
    fleet = fleet_at(first.url, token, writers=16)
    with Client(server, token, retry_for=0) as second:  # so that a deadlock is not tried again
        for writer in fleet.writers[::2]:
            writer.session = second.session(fleet.session.id)
        with fleet.working(least=4):
            for _ in range(3):
                collect(fleet.session.id, OPERATOR)
    session = Session.objects.filter(id=fleet.session.id)
    eventually(session.filter(summaries__isnull=False).exists, 120)

    assert len(fleet.ledger.pins) == 16
    assert session.get().runs.filter(kind=Run.Kind.COLLECTION).count() > 3
    fleet.check()
    check_data()
