"""List the files that were uploaded in the console."""

from datetime import timedelta

from django.db.models import Q, QuerySet

from ctxgc.models import Upload
from ctxgc.models.leased import ACTIVE_STATUSES

MAX_REPORTS_SHOWN = 30
# Files uploaded within this time before the newest one are reported together.
BATCH_WINDOW = timedelta(hours=1)
# Uploads that failed or were only partly read.
HAS_ERRORS = Q(status=Upload.Status.FAILED) | Q(status=Upload.Status.DONE, fault_count__gt=0)


def uploads_to_show() -> QuerySet[Upload]:
    """The newest uploads, plus any that are running or had errors."""
    uploads = Upload.objects.select_related("owner").order_by("-id")
    newest = Q(id__in=uploads.values("id")[:MAX_REPORTS_SHOWN])
    return uploads.filter(newest | HAS_ERRORS | Q(status=Upload.Status.RUNNING))


def latest_upload_batch() -> QuerySet[Upload]:
    uploads = Upload.objects.order_by("-id")
    newest = uploads.values_list("created", flat=True).first()
    return uploads.filter(created__gt=newest - BATCH_WINDOW) if newest else uploads


def any_upload_active() -> bool:
    return Upload.objects.filter(status__in=ACTIVE_STATUSES).exists()
