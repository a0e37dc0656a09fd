from enum import StrEnum

from django.db import models

from ctxgc.engine.values import Fate, Placement, Reason, State
from ctxgc.models.fields import AnyTextField, choices


class ActorKind(StrEnum):
    OPERATOR = "operator"
    AGENT = "agent"
    COLLECTOR = "collector"


class PartStatus(models.Model):
    """A part's state and fate, with who set them and why. An undo restores these fields."""

    state = models.CharField(max_length=8, choices=choices(State), default=State.AUTO.value)
    state_by = AnyTextField(blank=True)
    state_by_kind = models.CharField(max_length=16, choices=choices(ActorKind), blank=True)
    state_note = AnyTextField(blank=True)
    fate = models.CharField(max_length=16, choices=choices(Fate), default=Fate.LIVE.value)
    reason = models.CharField(max_length=16, choices=choices(Reason), blank=True)
    fate_run = models.PositiveIntegerField(null=True, blank=True)  # the run's number
    stub_tokens = models.PositiveIntegerField(default=0)
    stub = AnyTextField(blank=True)

    class Meta:
        abstract = True

    @property
    def placement(self) -> Placement:
        return Placement(Fate(self.fate), Reason(self.reason), self.stub, self.stub_tokens)


PART_STATUS_FIELDS = tuple(field.name for field in PartStatus._meta.fields)
