from django.db import models


class Notice(models.Model):
    """A problem that the webhook has been told of, and not yet of its end."""

    # Not a reference: the end of a purged session's problem is still to be told.
    session_id = models.CharField(max_length=32)
    problem = models.CharField(max_length=32)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="notice_once", fields=["session_id", "problem"])
        ]

    def __str__(self) -> str:
        return f"{self.problem} in {self.session_id}"
