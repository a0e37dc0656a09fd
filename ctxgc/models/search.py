"""The rows that search reads. The database keeps its full-text indexes in step with them.

On SQLite that is done by triggers, which a migration that alters `SearchEntry` has to make again.
"""

from django.db import models

from ctxgc.models.history import Part
from ctxgc.models.session import Session
from ctxgc.models.staged import WithoutStaged
from ctxgc.models.summary import Summary

ID_RANGE_BITS = 32
SEARCH_INDEXES = ("ctxgc_words", "ctxgc_trigrams")


class Shelf(models.Model):
    """Reserves a range of search entry ids for a session, so an index can scan just that range."""

    session = models.OneToOneField(Session, models.CASCADE, related_name="shelf")

    def __str__(self) -> str:
        return f"Shelf of {self.session_id}"

    @property
    def ids(self) -> tuple[int, int]:
        """The first and last id of the range."""
        return self.id << ID_RANGE_BITS, ((self.id + 1) << ID_RANGE_BITS) - 1


class SearchEntry(models.Model):
    """A search entry: a piece of a part or summary. One text's entries have consecutive ids."""

    id = models.BigAutoField(primary_key=True)  # set explicitly, within its session's range
    part = models.ForeignKey(Part, models.CASCADE, null=True, related_name="search_entries")
    summary = models.ForeignKey(Summary, models.CASCADE, null=True, related_name="search_entries")
    message_number = models.PositiveIntegerField()  # 0 for a summary
    place = models.PositiveIntegerField()  # within its text, from 0
    text = models.TextField()  # as `search/entries.py` makes it
    labels = models.TextField()  # of `search/labels.py`, with spaces between

    objects = WithoutStaged["SearchEntry"]()

    class Meta:
        db_table = "ctxgc_passage"  # the full-text indexes and their triggers name it
        verbose_name_plural = "search entries"

    def __str__(self) -> str:
        return f"Search entry {self.id}"
