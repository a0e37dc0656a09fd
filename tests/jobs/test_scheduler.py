from datetime import datetime

from celery.beat import Service
from django.db import connection
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from ctxgc.jobs.app import app
from ctxgc.jobs.scheduler import Scheduler
from ctxgc.jobs.schedules import install_schedules


def test_the_scheduler_outlives_a_database_that_is_down(postgresql, transactional_db, caplog):
    scheduler = Service(app, scheduler_cls=app.conf.beat_scheduler).get_scheduler()
    assert isinstance(scheduler, Scheduler)
    scheduler._last_full_sync = datetime.min  # in place of the wait
    postgresql.stop()
    scheduler.tick()
    assert "The schedules can't be read" in caplog.text
    postgresql.start()
    connection.close()
    assert "Write summary.md and history.md" in scheduler.schedule
    scheduler._finalize.cancel()  # or it would save them when the tests end


def test_the_heartbeat_is_sent_whatever_the_schedules_are(transactional_db, monkeypatch):
    slow = IntervalSchedule.objects.create(every=1, period="hours")
    PeriodicTask.objects.create(name="Heartbeat", task="ctxgc.heartbeat", interval=slow)
    install_schedules()
    assert not PeriodicTask.objects.filter(name="Heartbeat").exists()
    PeriodicTask.objects.update(enabled=False)
    scheduler, sent = Scheduler(app), []
    monkeypatch.setattr(scheduler, "apply_async", lambda entry, **_: sent.append(entry.task))
    scheduler.tick()
    scheduler.tick()
    scheduler._finalize.cancel()
    assert sent == ["ctxgc.heartbeat"]
