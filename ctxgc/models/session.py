import secrets

from django.db import models
from django.utils import timezone

from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Dialect
from ctxgc.models.fields import AnyJSONField, AnyTextField, choices, enum_constraint
from ctxgc.models.policy import Policy
from ctxgc.models.project import project_field
from ctxgc.models.token import Token
from ctxgc.models.user import User


def new_id() -> str:
    """Short enough to type, with no letters that look like digits."""
    return "s" + "".join(secrets.choice("23456789abcdefghjkmnpqrstuvwxyz") for _ in range(11))


class Session(models.Model):
    """One conversation. Its row is the lock for every write to it."""

    class Relation(models.TextChoices):
        BRANCH = "branch"
        SUBAGENT = "subagent", "Sub-agent"

    class Recall(models.TextChoices):
        """How far the proxy is with adding its tools. They count towards the budget in both."""

        RESERVED = "reserved"
        OFFERED = "offered"  # since a run first took something out

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    project = project_field("sessions")
    owner = models.ForeignKey(User, models.PROTECT, related_name="sessions")
    # The token that made it. Keys and hash chains are matched only within one owner and token.
    token = models.ForeignKey(Token, models.PROTECT, null=True, blank=True, related_name="sessions")
    given_to = models.ManyToManyField(Token, blank=True, related_name="given")
    title = AnyTextField(blank=True)
    key = models.CharField(max_length=255, blank=True)  # the owner's name for it; branches share it
    tags = models.JSONField(default=list, blank=True)
    parent = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="children"
    )
    relation = models.CharField(max_length=16, choices=Relation, blank=True)
    # The key of an imported sub-agent's parent, until that has been imported too.
    parent_key = models.CharField(max_length=255, blank=True, db_index=True)
    branched_after = models.PositiveIntegerField(default=0)  # the last message it shares
    # For each message that a sub-agent began with, the id that it had where it was first stored.
    inherited = models.JSONField(default=list, blank=True)
    opening = models.PositiveIntegerField(default=0)  # how many messages its first request had
    created = models.DateTimeField(default=timezone.now)
    updated = models.DateTimeField(default=timezone.now)
    archived = models.BooleanField(default=False)  # until its next message
    purging = models.BooleanField(default=False)  # its rows are being deleted
    # Names the long write that is under way. See `sessions/claims.py`.
    claim = models.CharField(max_length=32, null=True, editable=False)  # noqa: DJ001

    # Copied from the model catalogue, so that an upgrade can't change a payload between runs.
    model = AnyTextField(blank=True)
    window = models.PositiveIntegerField(null=True, blank=True)
    encoding = models.CharField(max_length=32)
    scale = models.FloatField()
    exact = models.BooleanField()
    reply_tokens = models.PositiveIntegerField(default=0)
    calibration = models.FloatField(default=1.0)
    ceiling = models.PositiveIntegerField(default=0)  # learnt from a provider's overflow error
    ceiling_reserve = models.PositiveIntegerField(default=0)  # the room it left for the reply
    observed = models.BooleanField(default=False)  # the proxy forwards its requests untouched
    live = models.BooleanField(default=False)  # it has had messages through the proxy or the API

    budget = models.PositiveIntegerField(null=True, blank=True)
    policy = models.ForeignKey(Policy, models.PROTECT, related_name="sessions")
    overrides = models.JSONField(default=dict, blank=True)
    # Policy and overrides as of the last write. Reads go by these, so reading never has to collect.
    settings = models.JSONField(default=dict, blank=True)

    dialect = models.CharField(
        max_length=16, choices=choices(Dialect), default=Dialect.OPENAI.value
    )
    tools = AnyJSONField(default=list, blank=True)
    tool_tokens = models.PositiveIntegerField(default=0)
    recall = models.CharField(max_length=16, choices=Recall, blank=True, default="")
    envelope = AnyJSONField(default=dict, blank=True)  # the imported file's other top-level fields

    # The engine's cursor.
    message_count = models.PositiveIntegerField(default=0)
    part_count = models.PositiveIntegerField(default=0)
    turn = models.PositiveIntegerField(default=0)
    last_assistant = models.PositiveIntegerField(default=0)
    task_end = models.PositiveIntegerField(default=0)
    open_calls = models.JSONField(default=list, blank=True)
    chain = models.CharField(max_length=64, blank=True)
    order = models.JSONField(default=list, blank=True)  # see `engine/order.py`

    # The newest summary. The one in the payload is the last run's, and may be older.
    summary = models.ForeignKey("Summary", models.SET_NULL, null=True, blank=True, related_name="+")
    rebuilding = models.BooleanField(default=False)  # the payload keeps its summary meanwhile
    summary_failures = models.PositiveIntegerField(default=0)  # jobs in a row
    paused_until = models.DateTimeField(null=True, blank=True)  # no automatic job before this
    appended = models.DateTimeField(default=timezone.now)
    review_at = models.DateTimeField(null=True, blank=True, db_index=True)  # next scheduled check
    files_version = models.BigIntegerField(default=-1)  # `version` at the last Markdown export

    version = models.PositiveBigIntegerField(default=0)  # goes up with every write
    last_run = models.ForeignKey("Run", models.SET_NULL, null=True, blank=True, related_name="+")
    run_count = models.PositiveIntegerField(default=0)
    history_tokens = models.PositiveBigIntegerField(default=0)
    # How much of the history its client no longer sends.
    dropped_count = models.PositiveIntegerField(default=0)
    dropped_tokens = models.BigIntegerField(default=0)
    payload_tokens = models.PositiveBigIntegerField(default=0)
    fullness = models.FloatField(default=0)  # the payload's share of the budget, to sort by
    reclaimed_tokens = models.BigIntegerField(default=0)
    health = models.CharField(max_length=16, choices=choices(Health), default=Health.OK.value)

    # Running costs in US dollars: of the requests' input, of the same requests with the whole
    # history in each, and of the summarizer.
    sent_cost = models.FloatField(default=0)
    whole_cost = models.FloatField(default=0)
    summary_cost = models.FloatField(default=0)
    request_count = models.PositiveIntegerField(default=0)
    reported_count = models.PositiveIntegerField(default=0)  # came with the provider's usage
    unpriced_count = models.PositiveIntegerField(default=0)  # counted at the assumed prices
    # For the last request: its prefix that no run has changed since, and its size with the whole
    # history.
    cached_tokens = models.PositiveBigIntegerField(default=0)
    whole_tokens = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(name="session_by_key", fields=["owner", "key"]),
            models.Index(name="session_by_chain", fields=["chain"]),
            models.Index(name="session_by_update", fields=["-updated"]),
            models.Index(
                name="session_by_claim", fields=["claim"], condition=models.Q(claim__isnull=False)
            ),
        ]
        constraints = [
            enum_constraint("session", "health", Health),
            enum_constraint("session", "dialect", Dialect),
            models.CheckConstraint(
                name="session_budget_is_positive", condition=~models.Q(budget=0)
            ),
            models.CheckConstraint(
                name="session_relation_has_parent",
                condition=models.Q(parent=None, relation="")
                | (models.Q(parent__isnull=False) & ~models.Q(relation="")),
            ),
        ]

    def __str__(self) -> str:
        return self.title or self.id

    def original_message_id(self, message: int) -> int:
        """A message's id in the session that first stored it. It differs for inherited messages."""
        return int(self.inherited[message - 1]) if message <= len(self.inherited) else message

    @property
    def resent_tokens(self) -> int:
        """The size of the history as its client now has it."""
        return max(0, self.history_tokens - self.dropped_tokens)

    @property
    def paused(self) -> bool:
        return self.paused_until is not None and self.paused_until > timezone.now()

    @property
    def input_ceiling(self) -> int:
        """The input limit learnt from an overflow, or 0. It rises with a shorter reply."""
        window = self.ceiling + self.ceiling_reserve
        return self.ceiling and max(self.ceiling, window - (self.reply_tokens or window // 8))

    @property
    def scheduled(self) -> bool:
        """Whether the sweep compresses it. An import opts in by overriding `idle_minutes`."""
        return not self.observed and (self.live or "idle_minutes" in self.overrides)

    @property
    def summary_number(self) -> int:
        """The newest summary's number, or 0 if there is none."""
        return self.summary.number if self.summary else 0
