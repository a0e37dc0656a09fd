from ctxgc.imports.uploads import import_next_upload
from ctxgc.jobs.sending import TASKS
from ctxgc.jobs.tasks import queue_task
from ctxgc.models import Upload

import_uploads = queue_task(TASKS[Upload], import_next_upload)
