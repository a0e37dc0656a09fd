"""Summaries, memories, and the exact text that each one covers."""

from django.db import models
from django.utils import timezone

from ctxgc.models.fields import AnyTextField
from ctxgc.models.history import Part
from ctxgc.models.session import Session


class Summary(models.Model):
    """One version of a summary. It covers its own spans and all that its predecessor covers."""

    class Source(models.TextChoices):
        MODEL = "model"
        EXTRACTIVE = "extractive"
        MANUAL = "manual", "By hand"
        INHERITED = "inherited"

    session = models.ForeignKey(Session, models.CASCADE, related_name="summaries", db_index=False)
    number = models.PositiveIntegerField()
    predecessor = models.ForeignKey(
        "self", models.RESTRICT, null=True, blank=True, related_name="+"
    )
    source = models.CharField(max_length=16, choices=Source)
    author = AnyTextField()  # a model's name, or a person's
    created = models.DateTimeField(default=timezone.now)
    stale = models.BooleanField(default=False)  # something that it covers was edited or pruned
    purged = models.BooleanField(default=False)  # it was made from what was purged, and is empty
    tokens = models.PositiveIntegerField()
    input_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    cost = models.FloatField(null=True, blank=True)
    text = AnyTextField()
    prompt = AnyTextField(blank=True)  # the template, without the material

    class Meta:
        verbose_name_plural = "summaries"
        constraints = [
            models.UniqueConstraint(name="summary_by_number", fields=["session", "number"])
        ]

    def __str__(self) -> str:
        return f"Summary {self.number} of {self.session_id}"


class Memory(models.Model):
    """A condensed chunk of messages, to be merged into the summary later."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        FOLDED = "folded"
        DISCARDED = "discarded"

    session = models.ForeignKey(Session, models.CASCADE, related_name="memories", db_index=False)
    number = models.PositiveIntegerField()
    status = models.CharField(max_length=16, choices=Status, default=Status.WAITING)
    summary = models.ForeignKey(
        Summary, models.SET_NULL, null=True, blank=True, related_name="memories"
    )
    created = models.DateTimeField(default=timezone.now)
    first_message = models.PositiveIntegerField()
    last_message = models.PositiveIntegerField()
    source_tokens = models.PositiveIntegerField()
    tokens = models.PositiveIntegerField()
    text = AnyTextField()

    class Meta:
        verbose_name_plural = "memories"
        indexes = [models.Index(name="memory_by_status", fields=["session", "status"])]
        constraints = [
            models.UniqueConstraint(name="memory_by_number", fields=["session", "number"])
        ]

    def __str__(self) -> str:
        return f"Memory {self.number} of {self.session_id}"


class Span(models.Model):
    """The characters of one revision of a part that went into a memory or a summary."""

    part = models.ForeignKey(Part, models.CASCADE, related_name="spans")
    revision = models.PositiveIntegerField()
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    last = models.BooleanField()  # it reaches the end of the text
    memory = models.ForeignKey(Memory, models.CASCADE, null=True, blank=True, related_name="spans")
    summary = models.ForeignKey(
        Summary, models.CASCADE, null=True, blank=True, related_name="spans"
    )

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="span_is_in_order", condition=models.Q(start__lte=models.F("end"))
            ),
            models.CheckConstraint(
                name="span_has_a_holder", condition=~models.Q(memory=None, summary=None)
            ),
        ]

    def __str__(self) -> str:
        return f"{self.part}, characters {self.start} to {self.end}"
