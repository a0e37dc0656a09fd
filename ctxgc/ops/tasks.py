from ctxgc.jobs.app import app
from ctxgc.jobs.tasks import queue_task
from ctxgc.ops import old_rows, webhook

notify = app.task(name="ctxgc.notify")(webhook.notify)
delete_old_rows = queue_task("ctxgc.delete_old_rows", old_rows.delete_old_rows)
