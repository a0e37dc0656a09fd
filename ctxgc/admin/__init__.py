"""Django's admin. Importing a module registers its models."""

from ctxgc.admin import (  # noqa: F401
    endpoints,
    history,
    log,
    policies,
    projects,
    purges,
    schedules,
    sessions,
    site,
    summaries,
    users,
)
