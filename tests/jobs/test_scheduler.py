from datetime import datetime

from celery.beat import Service
from django.db import connection

from ctxgc.jobs.app import app
from ctxgc.jobs.scheduler import Scheduler


def test_the_scheduler_outlives_a_database_that_is_down(postgresql, transactional_db, caplog):
    scheduler = Service(app, scheduler_cls=app.conf.beat_scheduler).get_scheduler()
    assert isinstance(scheduler, Scheduler)
    scheduler._last_full_sync = datetime.min  # in place of the wait
    postgresql.stop()
    scheduler.tick()
    assert "The schedules can't be read" in caplog.text
    postgresql.start()
    connection.close()
    assert "Heartbeat" in scheduler.schedule
    scheduler._finalize.cancel()  # or it would save them when the tests end
