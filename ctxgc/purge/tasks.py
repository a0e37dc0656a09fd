from ctxgc.jobs.app import app
from ctxgc.jobs.tasks import queue_task
from ctxgc.purge import retention
from ctxgc.purge.work import run_next_purge

run_purges = queue_task("ctxgc.run_purges", run_next_purge)
expire_sessions = app.task(name="ctxgc.expire_sessions")(retention.expire_sessions)
