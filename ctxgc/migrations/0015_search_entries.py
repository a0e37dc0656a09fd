"""Renames the model only. Its table keeps its name."""

from typing import Any

from django.db import migrations, models


def _link(to: str) -> "models.Field[Any, Any]":
    return models.ForeignKey(to, models.CASCADE, null=True, related_name="search_entries")


class Migration(migrations.Migration):
    dependencies = [("ctxgc", "0014_sign_in_failures")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("passage", "ctxgc_passage"),
                migrations.RenameModel("Passage", "SearchEntry"),
                migrations.AlterModelOptions(
                    "searchentry", {"verbose_name_plural": "search entries"}
                ),
                migrations.AlterField("searchentry", "part", _link("ctxgc.part")),
                migrations.AlterField("searchentry", "summary", _link("ctxgc.summary")),
            ]
        )
    ]
