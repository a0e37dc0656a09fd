from django.db import models


class Heartbeat(models.Model):
    """When a worker last took a task from the broker."""

    worker = models.CharField(max_length=255, primary_key=True)
    seen = models.DateTimeField()

    def __str__(self) -> str:
        return self.worker
