"""Django's admin. Importing a module registers its models."""

from ctxgc.admin import (  # noqa: F401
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
