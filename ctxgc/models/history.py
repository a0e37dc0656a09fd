"""Messages and parts: append-only, except for purges. `number` is the id that users see."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from django.db import models
from django.db.models import Q

from ctxgc.engine.values import Coverage, Dialect, Fate, Kind, Reason, Role, Seal, State
from ctxgc.models.fields import (
    AnyJSONField,
    AnyTextField,
    SharedJSONField,
    SharedTextField,
    choices,
    enum_constraint,
)
from ctxgc.models.part_status import PartStatus
from ctxgc.models.session import Session
from ctxgc.models.staged import WithoutStaged

SYSTEM_ROLES = tuple(role for role in Role if role.is_system)
DROPPED = [(reason.value, reason.value) for reason in (Reason.TRIMMED, Reason.REPLACED)]

# Values that few rows have. Each group has a partial index.
RARE_ROLES = SYSTEM_ROLES
RARE_KINDS = (Kind.THOUGHT, Kind.BLOB, Kind.OPAQUE)
RARE_STATES = (State.PINNED, State.PRUNED)
RARE_FATES = (Fate.CLIPPED, Fate.MASKED)


def _partial_index(name: str, fields: list[str], values: Iterable[StrEnum]) -> models.Index:
    """A partial index. It uses OR, because SQLite won't match `= x` to an index's `IN (...)`."""
    condition = Q(*((fields[0], value.value) for value in values), _connector=Q.OR)
    return models.Index(name=name, fields=fields, condition=condition)


def _shared_row() -> Any:
    """In a fork, the row of an ancestor that has this one's content. See `sessions/sharing.py`."""
    return models.ForeignKey(
        "self", models.DO_NOTHING, null=True, editable=False, related_name="+", db_index=False
    )


def _index_of_shared(name: str) -> models.Index:
    return models.Index(name=name, fields=["shared"], condition=Q(shared__isnull=False))


class Message(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, related_name="messages", db_index=False)
    number = models.PositiveIntegerField()
    role = models.CharField(max_length=16, choices=choices(Role))
    author = AnyTextField(blank=True)
    time = models.DateTimeField()
    turn = models.PositiveIntegerField()
    task = models.BooleanField(default=False)
    tokens = models.PositiveIntegerField()
    # `chain` hashes the stored history up to this message. If a purge has made that differ from
    # what the client sends, `keyed_chain` is the client's hash, keyed with the secret key.
    chain = models.CharField(max_length=64)
    keyed_chain = models.CharField(max_length=64, blank=True, default="")
    # See `hash_chain.Identity`. After a purge has changed the message, they are keyed or empty.
    digest = models.CharField(max_length=32, blank=True, default="")
    handle = models.CharField(max_length=16, blank=True, default="")
    # Why the client no longer sends it, and the run that says so. "" and 0 while it does.
    dropped = models.CharField(max_length=16, choices=DROPPED, blank=True, default="")
    dropped_run = models.PositiveIntegerField(default=0)
    shared = _shared_row()
    # A reply's `reply_extras`. Null if they can't be compared, since a purge has changed it.
    extras = models.TextField(null=True, blank=True)  # noqa: DJ001
    dialect = models.CharField(max_length=16, choices=choices(Dialect))
    fields = AnyJSONField(default=dict)
    awaits_echo = models.BooleanField(default=False)  # a reply that its client has yet to resend
    raw = SharedJSONField()  # exactly as received
    source = SharedJSONField(null=True, blank=True)  # the imported record that `raw` is from
    # Its other form: as it first came, if the client has revised it, or as the client cleared it.
    reply = SharedJSONField(null=True, blank=True)

    objects = WithoutStaged["Message"]()

    class Meta:
        indexes = [
            models.Index(name="message_by_chain", fields=["chain"]),
            models.Index(
                name="message_by_keyed_chain", fields=["keyed_chain"], condition=~Q(keyed_chain="")
            ),
            models.Index(
                name="message_by_handle", fields=["handle"], condition=Q(role="assistant")
            ),
            models.Index(name="message_by_dropped", fields=["session", "dropped_run", "number"]),
            _index_of_shared("message_by_shared"),
            _partial_index("message_of_rare_role", ["role"], RARE_ROLES),
        ]
        constraints = [
            models.UniqueConstraint(name="message_by_number", fields=["session", "number"]),
            enum_constraint("message", "role", Role),
        ]

    def __str__(self) -> str:
        return f"Message {self.number} of {self.session_id}"


class Part(PartStatus):
    session = models.ForeignKey(Session, models.CASCADE, related_name="parts", db_index=False)
    message = models.ForeignKey(Message, models.CASCADE, related_name="parts")
    number = models.PositiveIntegerField()
    group = models.PositiveIntegerField()
    block = models.PositiveIntegerField()
    kind = models.CharField(max_length=16, choices=choices(Kind))
    tool = AnyTextField(blank=True)
    call_id = AnyTextField(blank=True)
    seal = models.CharField(max_length=16, choices=choices(Seal), blank=True)
    tokens = models.PositiveIntegerField()
    body_tokens = models.PositiveIntegerField(default=0)
    max_depth = models.IntegerField(null=True, blank=True)
    revision = models.PositiveIntegerField(default=0)
    coverage = models.CharField(max_length=16, choices=choices(Coverage), blank=True)
    consumed = models.PositiveIntegerField(default=0)  # characters in a memory or the summary
    hint = AnyTextField(blank=True)
    fields = AnyJSONField(default=dict)
    text = SharedTextField(blank=True)  # as of the newest revision
    body = SharedJSONField(null=True, blank=True)
    shared = _shared_row()

    objects = WithoutStaged["Part"]()

    class Meta:
        indexes = [
            # Finds the payload's parts without passing over the collected ones.
            models.Index(name="part_by_fate", fields=["session", "fate"]),
            models.Index(name="part_by_coverage", fields=["session", "coverage", "number"]),
            models.Index(name="part_by_group", fields=["session", "group"]),
            # To use this index, a query must also exclude tool="".
            models.Index(name="part_by_tool", fields=["session", "tool"], condition=~Q(tool="")),
            _index_of_shared("part_by_shared"),
            _partial_index("part_of_rare_kind", ["kind"], RARE_KINDS),
            _partial_index("part_of_rare_state", ["state", "session"], RARE_STATES),
            _partial_index("part_of_rare_fate", ["fate"], RARE_FATES),
        ]
        constraints = [
            models.UniqueConstraint(name="part_by_number", fields=["session", "number"]),
            enum_constraint("part", "kind", Kind),
            enum_constraint("part", "state", State),
            enum_constraint("part", "fate", Fate),
            models.CheckConstraint(
                name="part_absence_is_explained",
                condition=Q(fate=Fate.LIVE.value) | (Q(fate_run__isnull=False) & ~Q(reason="")),
            ),
            models.CheckConstraint(
                name="part_pin_is_live",
                condition=~Q(state=State.PINNED.value)
                | Q(fate=Fate.LIVE.value)
                | Q(seal=Seal.SIGNED.value)
                | Q(reason=Reason.REPLACED.value),
            ),
        ]

    def __str__(self) -> str:
        return f"Part {self.number} of {self.session_id}"


class Revision(models.Model):
    """The text that a part had until an edit replaced it. Number 0 is the original."""

    part = models.ForeignKey(Part, models.CASCADE, related_name="revisions", db_index=False)
    number = models.PositiveIntegerField()
    replaced_by = models.ForeignKey("Run", models.CASCADE, related_name="revisions")
    text = AnyTextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="revision_by_number", fields=["part", "number"])
        ]

    def __str__(self) -> str:
        return f"Revision {self.number} of {self.part}"
