from typing import Any

from django.core.management.commands import migrate

from ctxgc.ops.migrate import migration_lock


class Command(migrate.Command):
    help = "Create or update the database's tables (needed with CTXGC_DATABASE_URL)"

    def check(self, *_: Any, **__: Any) -> None:
        """Skip Django's system checks, which would import all the code."""

    def handle(self, *args: Any, **options: Any) -> None:
        with migration_lock():
            super().handle(*args, **options)
