"""The files that the console was given."""

from ctxgc.models import Upload

MOST_SHOWN = 30


def recent_uploads() -> list[Upload]:
    """The newest, and any that is under way."""
    uploads = Upload.objects.select_related("owner").order_by("-id")
    newest = list(uploads[:MOST_SHOWN])
    return [*(u for u in uploads.filter(status=Upload.Status.RUNNING) if u not in newest), *newest]
