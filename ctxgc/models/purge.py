"""Purges, and the bans that stop purged content from being stored again."""

from django.db import models
from django.utils.crypto import salted_hmac

from ctxgc.models.fields import AnyTextField, choices
from ctxgc.models.leased import Leased
from ctxgc.models.part_status import ActorKind
from ctxgc.models.project import Project
from ctxgc.models.session import Session


def key_check() -> str:
    """A fingerprint of the secret key. A ban matches only under the key that it was made with."""
    return salted_hmac("ctxgc.purge.check", "", algorithm="sha256").hexdigest()[:16]


class Purge(Leased):
    """A purge job, which stays as its audit entry. It lists sessions by id, so it outlives them."""

    class Kind(models.TextChoices):
        STRING = "string"
        PARTS = "parts"
        SESSIONS = "sessions"
        RETENTION = "retention"

    # Null for a string that is purged in every project.
    project = models.ForeignKey(
        Project, models.CASCADE, null=True, blank=True, related_name="purges", db_index=False
    )
    kind = models.CharField(max_length=16, choices=Kind)
    actor = AnyTextField()
    actor_kind = models.CharField(max_length=16, choices=choices(ActorKind))
    note = AnyTextField(blank=True)
    finished = models.DateTimeField(null=True, blank=True)
    lifted = models.DateTimeField(null=True, blank=True)  # when its bans were deleted
    lifted_by = AnyTextField(blank=True)
    key_check = models.CharField(max_length=16, default=key_check)

    # The session that the user named comes first. If empty, a string is purged in them all.
    sessions = models.JSONField(default=list, blank=True)
    parts = models.JSONField(default=list, blank=True)  # their numbers in the first session

    stage = models.PositiveSmallIntegerField(default=0)  # how many are finished
    reached = models.CharField(max_length=32, blank=True)  # the last session of this stage so far
    places = models.JSONField(default=dict, blank=True)  # rows that were changed, by their kind
    session_count = models.PositiveIntegerField(default=0)
    # Set if the database's files have to be rewritten before it is done.
    rows_cleared = models.DateTimeField(null=True, blank=True)
    remains = AnyTextField(blank=True)  # what could not be wiped from the disk
    error = AnyTextField(blank=True)

    class Meta:
        indexes = [models.Index(name="purge_by_status", fields=["status"])]

    def __str__(self) -> str:
        return f"Purge {self.id}"

    @property
    def can_lift_bans(self) -> bool:
        """Whether its bans can go. It needs them to find the text until its rows are cleared."""
        return self.status == self.Status.DONE or self.rows_cleared is not None

    @property
    def place_count(self) -> int:
        return sum(self.places.values())

    @property
    def scope(self) -> str:
        if not self.sessions:
            where = f"in project {self.project_id}" if self.project_id else "everywhere"
            return f"a string, {where}"
        first, others = self.sessions[0], len(self.sessions) - 1
        where = f"session {first}" + f" and {others:,} more" * bool(others)
        if self.kind == self.Kind.PARTS:
            listed = ", ".join(map(str, self.parts[:10])) + ", …" * (len(self.parts) > 10)
            return f"part{'s' * (len(self.parts) > 1)} {listed} of session {first}"
        return f"a string, in {where}" if self.kind == self.Kind.STRING else where


class Ban(models.Model):
    """A keyed hash of purged content, to recognise it if it is sent again."""

    class Kind(models.TextChoices):
        STRING = "string"
        PART = "part"
        CONVERSATION = "conversation"

    purge = models.ForeignKey(Purge, models.CASCADE, related_name="bans")
    # Null means that the ban applies to all sessions in the purge's project or, with none, to all.
    session = models.ForeignKey(Session, models.CASCADE, null=True, blank=True, related_name="bans")
    kind = models.CharField(max_length=16, choices=Kind)
    digest = models.CharField(max_length=64, db_index=True)
    size = models.PositiveIntegerField(default=0)  # of a string, as are the next two
    shape = models.CharField(max_length=16, blank=True)
    pieces = models.TextField(blank=True, default="")  # keyed fingerprints of a long string

    class Meta:
        indexes = [models.Index(name="ban_by_kind", fields=["kind", "session"])]

    def __str__(self) -> str:
        return f"Ban {self.id} of purge {self.purge_id}"
