from django.db import models


class Notice(models.Model):
    """An open problem that was reported to the webhook. Deleted once its end is reported."""

    # Not a foreign key: the end of the problem must still be reported after its session is purged.
    session_id = models.CharField(max_length=32)
    problem = models.CharField(max_length=32)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="notice_once", fields=["session_id", "problem"])
        ]

    def __str__(self) -> str:
        return f"{self.problem} in {self.session_id}"
