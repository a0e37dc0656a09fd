"""The policy lab's experiments and their results."""

from django.db import models

from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.models.leased import Leased
from ctxgc.models.project import project_field
from ctxgc.models.session import Session
from ctxgc.models.user import User


class Experiment(Leased):
    """Policies and budgets, to compare on some sessions and files."""

    project = project_field("experiments")
    owner = models.ForeignKey(User, models.CASCADE, related_name="experiments")
    sessions = models.JSONField(default=list, blank=True)
    # For each file, its uploaded name and the name that it is stored under while it is kept.
    files = AnyJSONField(default=list, blank=True)
    policies = AnyJSONField()  # each name, with its settings at the time
    budgets = models.JSONField(default=list, blank=True)
    prices = AnyTextField(blank=True)
    summarizer_prices = AnyTextField(blank=True)

    share_done = models.FloatField(default=0)
    error = AnyTextField(blank=True)
    skipped = AnyJSONField(default=list, blank=True)  # each with `where` and `reason`
    notes = AnyJSONField(default=list, blank=True)  # the prices at the time, in words

    class Meta:
        indexes = [models.Index(name="experiment_by_status", fields=["status"])]

    def __str__(self) -> str:
        return f"Experiment {self.id}"


class Subject(models.Model):
    """One conversation in an experiment. Deleting its session deletes its results."""

    experiment = models.ForeignKey(
        Experiment, models.CASCADE, related_name="subjects", db_index=False
    )
    number = models.PositiveIntegerField()
    session = models.ForeignKey(
        Session, models.CASCADE, null=True, blank=True, related_name="subjects"
    )
    title = AnyTextField(blank=True)  # only for a file's conversation
    window = models.PositiveIntegerField()
    budget = models.PositiveIntegerField()  # the conversation's own budget

    class Meta:
        constraints = [
            models.UniqueConstraint(name="subject_by_number", fields=["experiment", "number"])
        ]

    def __str__(self) -> str:
        return f"Conversation {self.number} of experiment {self.experiment_id}"


class Trial(models.Model):
    """How one contender did on one subject. It holds no text."""

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="trials", db_index=False)
    contender = models.PositiveIntegerField()  # its index in the experiment's contenders
    score = AnyJSONField()
    instruction_losses = models.PositiveIntegerField(default=0)
    question_losses = models.PositiveIntegerField(default=0)
    action_losses = models.PositiveIntegerField(default=0)
    name_losses = models.PositiveIntegerField()
    passage_losses = models.PositiveIntegerField()
    sizes = AnyJSONField()
    losses = AnyJSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(name="trial_by_contender", fields=["subject", "contender"])
        ]

    def __str__(self) -> str:
        return f"Trial {self.id}"


class Quote(models.Model):
    """A part that a loss refers to. Tool and text are copied here only if it comes from a file."""

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="quotes", db_index=False)
    message = models.PositiveIntegerField()
    index = models.PositiveIntegerField()
    role = models.CharField(max_length=16)
    kind = models.CharField(max_length=16)
    checksum = models.BigIntegerField()  # shows whether a session's part has changed since
    tool = AnyTextField(blank=True)
    text = AnyTextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="quote_by_place", fields=["subject", "message", "index"])
        ]

    def __str__(self) -> str:
        return f"Quote from message {self.message}"
