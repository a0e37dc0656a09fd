"""The files that the console was given."""

from datetime import timedelta

from django.db.models import Q, QuerySet

from ctxgc.models import Upload
from ctxgc.models.leased import ACTIVE

MAX_REPORTS_SHOWN = 30
# Files that arrived within this time before the newest are summed up as one drop.
DROP_DURATION = timedelta(hours=1)
# It failed, or was only partly read.
FAULTY = Q(status=Upload.Status.FAILED) | Q(status=Upload.Status.DONE, fault_count__gt=0)


def uploads_to_show() -> QuerySet[Upload]:
    """The newest, and all that are being read or went wrong."""
    uploads = Upload.objects.select_related("owner").order_by("-id")
    newest = Q(id__in=uploads.values("id")[:MAX_REPORTS_SHOWN])
    return uploads.filter(newest | FAULTY | Q(status=Upload.Status.RUNNING))


def latest_drop() -> QuerySet[Upload]:
    uploads = Upload.objects.order_by("-id")
    newest = uploads.values_list("created", flat=True).first()
    return uploads.filter(created__gt=newest - DROP_DURATION) if newest else uploads


def any_upload_active() -> bool:
    return Upload.objects.filter(status__in=ACTIVE).exists()
