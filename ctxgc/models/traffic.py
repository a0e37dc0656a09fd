"""Records of agents' requests: proxy exchanges and idempotency receipts."""

from django.db import models
from django.utils import timezone

from ctxgc.engine.values import Dialect
from ctxgc.models.fields import AnyTextField, choices
from ctxgc.models.session import Session
from ctxgc.models.token import Token

UNCOLLECTED = "Sent uncollected"
# In `fault`, though it is none: the client's SDK answers by itself.
RESEND_ASKED = "A thread can't be collected, so the client was asked for its whole history"


class Exchange(models.Model):
    """One request through the proxy. It holds no content and no key."""

    token = models.ForeignKey(Token, models.CASCADE, related_name="exchanges")
    session = models.ForeignKey(
        Session, models.CASCADE, null=True, blank=True, related_name="exchanges", db_index=False
    )
    time = models.DateTimeField(default=timezone.now, db_index=True)
    dialect = models.CharField(max_length=16, choices=choices(Dialect))
    model = AnyTextField(blank=True)
    observed = models.BooleanField(default=False)
    # The upstream's HTTP status; 502 if its reply broke off or failed, 0 if the client left early.
    status = models.PositiveIntegerField()
    messages = models.PositiveIntegerField(default=0)  # in the client's request

    # Our counts: of the whole history, and of the payload, which observe mode does not send.
    history_tokens = models.PositiveBigIntegerField(default=0)
    payload_tokens = models.PositiveBigIntegerField(default=0)
    # The provider's counts. The input includes cache reads and writes.
    input_tokens = models.PositiveBigIntegerField(default=0)
    cache_read_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)

    retried = models.BooleanField(default=False)  # after an overflow
    fault = AnyTextField(blank=True)  # why the request went through uncollected, or is unrecorded

    # For a reply that a later request may refer to: hashes of its id and of its first item's, and
    # the session's messages that led to it and include it, as [first, last] ranges of ids.
    reply_hash = models.CharField(max_length=32, blank=True, default="")
    item_hash = models.CharField(max_length=32, blank=True, default="")
    history = models.JSONField(default=list, blank=True)

    class Meta:
        indexes = [
            models.Index(name="exchange_by_session", fields=["session", "id"]),
            models.Index(
                name="exchange_by_reply", fields=["reply_hash"], condition=~models.Q(reply_hash="")
            ),
            models.Index(
                name="exchange_by_item", fields=["item_hash"], condition=~models.Q(item_hash="")
            ),
            models.Index(
                name="exchange_with_fault", fields=["time"], condition=~models.Q(fault="")
            ),
        ]

    def __str__(self) -> str:
        return f"Exchange of {self.token} at {self.time:%Y-%m-%d %H:%M:%S}"

    @property
    def resend_asked(self) -> bool:
        return self.fault == RESEND_ASKED

    @property
    def untouched(self) -> bool:
        """Whether the provider got the client's own request."""
        return self.observed or self.fault.startswith(UNCOLLECTED)


class Receipt(models.Model):
    """An append that came with an idempotency key."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="receipts", db_index=False)
    key_digest = models.CharField(max_length=64)
    content_digest = models.CharField(max_length=64)
    first_message = models.PositiveIntegerField()
    time = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="receipt_by_key", fields=["session", "key_digest"])
        ]

    def __str__(self) -> str:
        return f"Receipt for message {self.first_message} of {self.session_id}"
