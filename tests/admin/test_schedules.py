import pytest
from django_celery_beat.models import CrontabSchedule, IntervalSchedule

INLINE = {f"periodictask_set-{name}_FORMS": 0 for name in ("TOTAL", "INITIAL")}


@pytest.mark.parametrize(
    ("day", "month", "runs"), [(30, 2, False), (31, "4,6", False), (29, 2, True)]
)
def test_a_crontab_needs_a_date_that_exists(admin, day, month, runs):
    form = {"minute": 0, "hour": 0, "day_of_week": "*", "timezone": "UTC", **INLINE}
    form |= {"day_of_month": day, "month_of_year": month}
    response = admin.post("/admin/django_celery_beat/crontabschedule/add/", form)
    assert CrontabSchedule.objects.exists() == runs
    assert ("would never run" not in response.text) == runs


@pytest.mark.parametrize(
    ("every", "period", "taken"),
    [(2_000_000_000, "days", False), (7, "microseconds", False), (7, "days", True)],
)
def test_an_interval_is_from_a_second_to_a_year(admin, every, period, taken):
    form = {"every": every, "period": period}
    response = admin.post("/admin/django_celery_beat/intervalschedule/add/", form | INLINE)
    assert IntervalSchedule.objects.filter(**form).exists() == taken
    assert ("from one second to one year" not in response.text) == taken
