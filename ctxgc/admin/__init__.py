"""Django's admin. Importing a module registers its models."""

from ctxgc.admin import (
    endpoints,
    history,
    log,
    policies,
    purges,
    schedules,
    sessions,
    site,
    summaries,
    users,
)

__all__ = [
    "endpoints",
    "history",
    "log",
    "policies",
    "purges",
    "schedules",
    "sessions",
    "site",
    "summaries",
    "users",
]
