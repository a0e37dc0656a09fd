import secrets

from django.db import models

from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.models.leased import Leased
from ctxgc.models.project import project_field
from ctxgc.models.user import User


def new_file_name() -> str:
    return secrets.token_hex(16)


class Upload(Leased):
    """A file uploaded to the console, with its import's progress and report."""

    project = project_field("uploads")
    owner = models.ForeignKey(User, models.CASCADE, related_name="uploads")
    name = AnyTextField()  # the browser's folder and file name; never used as a path
    stored_as = models.CharField(max_length=32, default=new_file_name)
    size = models.PositiveBigIntegerField()
    policy = models.CharField(max_length=64, blank=True)
    budget = models.PositiveIntegerField(null=True, blank=True)
    share_done = models.FloatField(default=0)

    session_count = models.PositiveIntegerField(default=0)
    added = models.PositiveBigIntegerField(default=0)
    skipped_count = models.PositiveIntegerField(default=0)
    fault_count = models.PositiveIntegerField(default=0)  # of the skipped, those that lost content
    # The first few sessions and skipped items, in the format of `ctxgc import --json`.
    sessions = AnyJSONField(default=list, blank=True)
    skipped = AnyJSONField(default=list, blank=True)

    class Meta:
        indexes = [models.Index(name="upload_by_status", fields=["status"])]

    def __str__(self) -> str:
        return f"Upload {self.id}"
