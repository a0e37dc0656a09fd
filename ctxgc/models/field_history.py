from django.db import models

from ctxgc.models.fields import AnyJSONField
from ctxgc.models.session import Session

# The session's columns that a payload depends on, and that can change without a run.
LIMIT_COLUMNS = ("settings", "budget", "window", "reply_tokens")
PAYLOAD_COLUMNS = (
    *LIMIT_COLUMNS,
    *(
        "model",
        "encoding",
        "scale",
        "exact",
        "calibration",
        "tools",
        "tool_tokens",
        "order",
        "recall",
    ),
)


class FormerValue(models.Model):
    """A session column's value before a change, kept so that earlier payloads can be rebuilt."""

    session = models.ForeignKey(
        Session, models.CASCADE, related_name="former_values", db_index=False
    )
    column = models.CharField(max_length=32)
    at_message = models.PositiveIntegerField()  # the newest message when it was changed
    value = AnyJSONField(null=True, blank=True)
    # In place of `value`, for tools that an earlier row holds already.
    same_as = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="+")

    class Meta:
        indexes = [
            models.Index(name="former_by_column", fields=["session", "column", "at_message"])
        ]

    def __str__(self) -> str:
        return f"{self.column} of {self.session_id} until message {self.at_message}"
