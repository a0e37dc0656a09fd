from ctxgc.jobs.app import app
from ctxgc.ops import webhook

notify = app.task(name="ctxgc.notify")(webhook.notify)
