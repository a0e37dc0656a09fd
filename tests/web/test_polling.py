import pytest

from ctxgc.jobs.leases import claim_next
from ctxgc.models import Job
from ctxgc.summaries.jobs import request_summary
from ctxgc.web.views.polling import read_change_marker
from tests.build import OPERATOR, add, user
from tests.web.pages import url


def test_the_pulse_is_the_version_that_the_page_shows_until_a_write(console, small):
    version = console.get(url(small, "pulse/")).json()["version"]
    assert f'data-version="{version}"' in console.get(url(small)).text
    add(small, user("More"))
    assert console.get(url(small, "pulse/")).json()["version"] > version


def test_the_pulse_takes_one_query(small, django_assert_num_queries):
    with django_assert_num_queries(1):
        read_change_marker(small.id)


def test_a_job_that_starts_changes_the_pulse(collected):
    job = request_summary(collected.id, OPERATOR)
    queued = read_change_marker(collected.id)
    claim_next(Job, pk=job.id)
    assert read_change_marker(collected.id) != queued


@pytest.mark.parametrize("id", ["snone", "%00"])
def test_an_unknown_session_has_no_pulse(console, id):
    assert console.get(f"/sessions/{id}/pulse/").status_code == 404
