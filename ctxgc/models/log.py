"""The garbage collector's log: runs, and what each one changed."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from ctxgc.engine.lost_facts import FactSource
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Reason, State
from ctxgc.models.fields import AnyJSONField, AnyTextField, choices
from ctxgc.models.history import Part
from ctxgc.models.part_status import ActorKind, PartStatus
from ctxgc.models.session import Session
from ctxgc.models.staged import WithoutStaged

# Each setting's name, with its value before and after. None is a value that was not set.
SettingsChanged = dict[str, list[Any]]
OVERRIDE_PREFIX = "overrides."  # prefix of a policy setting's name
MAX_DEPTH_PREFIX = "max_depth."  # prefix of a part's id
# The settings that no payload depends on.
LABEL_SETTINGS = frozenset({"title", "tags", "archived"})
_SETTING_TYPES: dict[str, Any] = {
    **dict.fromkeys(("title", "policy", "model", "tools"), str),
    **dict.fromkeys(("budget", "max_depth"), int | None),
    "tags": list,
    "archived": bool,
    "ceiling": int,
    "overrides": object,
}


def validate_settings_changed(changes: Any) -> None:
    """Check the shape of `Run.settings_changed`, since an imported archive could hold anything."""
    if not isinstance(changes, dict) or not all(
        isinstance(pair, list)
        and len(pair) == 2
        and all(isinstance(value, _SETTING_TYPES.get(name.partition(".")[0], ())) for value in pair)
        for name, pair in changes.items()
    ):
        raise ValidationError("Give each setting its value before and after.")


class Ledger(models.Model):
    """The collector's note and its ledger. Shared by the runs that leave both unchanged."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="ledgers")
    turn = models.PositiveIntegerField()
    tokens = models.PositiveIntegerField()
    text = AnyTextField()
    names = AnyJSONField(default=list)
    note = AnyTextField(blank=True)
    note_tokens = models.PositiveIntegerField(default=0)
    lines = AnyJSONField(null=True, blank=True)  # of `engine.heap.Line`

    objects = WithoutStaged["Ledger"]()

    def __str__(self) -> str:
        return f"Ledger of {self.session_id} at turn {self.turn}"


class Clearing(models.Model):
    """Who cleared the log, and how much. A null session means the log of all sessions."""

    session = models.ForeignKey(
        Session, models.CASCADE, null=True, blank=True, related_name="clearings"
    )
    actor = AnyTextField()
    actor_kind = models.CharField(max_length=16, choices=choices(ActorKind))
    time = models.DateTimeField(default=timezone.now)
    run_count = models.PositiveIntegerField(default=0)
    record_count = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Clearing of {self.session_id or 'the whole log'} at {self.time:%Y-%m-%d %H:%M}"


class Run(models.Model):
    """One change to the payload or the settings, other than an append."""

    class Kind(models.TextChoices):
        COLLECTION = "collection"
        STATE = "state", "State change"
        SETTINGS = "settings", "Settings change"
        EDIT = "edit"
        SUMMARY = "summary"
        FAILURE = "failure", "Summary failure"
        UNDO = "undo"
        COMPACTION = "compaction", "Compaction by the agent’s tool"
        RESEND = "resend", "Change by the client"
        RECALL = "recall", "Recall by the model"
        PURGE = "purge"

    session = models.ForeignKey(Session, models.CASCADE, related_name="runs", db_index=False)
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=16, choices=Kind)
    trigger = models.CharField(max_length=16, choices=choices(Trigger), blank=True)
    actor = AnyTextField()
    actor_kind = models.CharField(max_length=16, choices=choices(ActorKind))
    note = AnyTextField(blank=True)
    time = models.DateTimeField(default=timezone.now)
    duration_ms = models.PositiveIntegerField()
    at_message = models.PositiveIntegerField()  # the newest message when it ran
    undoes = models.OneToOneField(
        "self", models.CASCADE, null=True, blank=True, related_name="undone_by"
    )

    tokens_before = models.PositiveBigIntegerField()
    tokens_after = models.PositiveBigIntegerField()
    messages_before = models.PositiveIntegerField()
    messages_after = models.PositiveIntegerField()
    record_count = models.PositiveIntegerField()
    facts_lost = models.PositiveIntegerField(default=0)  # the total; `facts` keeps the first ones
    concessions = models.JSONField(default=list, blank=True)  # names of `engine.plan.Concession`
    budget = models.PositiveIntegerField()

    # The summarizer's usage. A cost of None is one that is not known.
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.FloatField(null=True, blank=True)
    # If the run changed the newest summary: the previous one's number, or 0 if there was none.
    summary_before = models.PositiveIntegerField(null=True, blank=True)
    event = models.BooleanField(default=False)  # ctxgc itself changed nothing in the payload
    settings_changed = AnyJSONField(
        default=dict, blank=True, validators=[validate_settings_changed]
    )

    # When an operator clears the log, both of these are set. An agent sets only the second.
    clearing = models.ForeignKey(
        Clearing, models.RESTRICT, null=True, blank=True, related_name="runs", db_index=False
    )
    hidden_from_agent = models.BooleanField(default=False)

    # The engine's state after this run.
    summary = models.ForeignKey(
        "Summary", models.RESTRICT, null=True, blank=True, related_name="runs"
    )
    summary_shown = models.BooleanField(default=False)
    ledger = models.ForeignKey(Ledger, models.RESTRICT, null=True, blank=True, related_name="runs")
    anchor = models.PositiveIntegerField()
    horizon = models.PositiveIntegerField()
    counted_from = models.PositiveIntegerField()
    unbound = models.BooleanField()
    pruned = AnyJSONField(default=list, blank=True)  # of `engine.heap.Pruned`

    objects = WithoutStaged["Run"]()

    class Meta:
        indexes = [
            # The chart of tokens reclaimed reads nothing but this.
            models.Index(name="run_by_time", fields=["time", "tokens_before", "tokens_after"]),
            models.Index(
                name="run_by_clearing",
                fields=["clearing", "session"],
                condition=models.Q(clearing__isnull=False),
            ),
        ]
        constraints = [models.UniqueConstraint(name="run_by_number", fields=["session", "number"])]

    def __str__(self) -> str:
        return f"Run {self.number} of {self.session_id}"

    @property
    def by_client(self) -> bool:
        return self.kind in CLIENT_KINDS

    @property
    def reclaimed(self) -> int:
        return self.tokens_before - self.tokens_after

    @property
    def over_budget(self) -> bool:
        return self.tokens_after > self.budget

    @property
    def changed_only_labels(self) -> bool:
        """Whether it changed the title, the tags or the archive, and nothing else."""
        return bool(self.settings_changed) and LABEL_SETTINGS.issuperset(self.settings_changed)


CLIENT_KINDS = (Run.Kind.RESEND, Run.Kind.COMPACTION)


class Record(PartStatus):
    """What a run did to one part. The inherited fields hold the part's status *before* the run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="records", db_index=False)
    part = models.ForeignKey(Part, models.CASCADE, related_name="records")
    new_state = models.CharField(max_length=8, choices=choices(State))
    new_fate = models.CharField(max_length=16, choices=choices(Fate))
    new_reason = models.CharField(max_length=16, choices=choices(Reason), blank=True)
    reclaimed = models.IntegerField()

    objects = WithoutStaged["Record"]()

    class Meta:
        constraints = [models.UniqueConstraint(name="record_by_part", fields=["run", "part"])]

    def __str__(self) -> str:
        return f"{self.part} in run {self.run.number}"


class Fact(models.Model):
    """A name that was in the payload before a run, and nowhere in it afterwards."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="facts")
    name = AnyTextField()
    holder = models.CharField(max_length=16, choices=choices(FactSource))
    part = models.PositiveIntegerField(null=True, blank=True)  # its number, if a part held it

    objects = WithoutStaged["Fact"]()

    class Meta:
        indexes = [models.Index(name="fact_by_name", fields=["name"])]

    def __str__(self) -> str:
        return self.name
