"""Django's admin. Importing a module registers its models."""

from ctxgc.admin import endpoints, policies

__all__ = ["endpoints", "policies"]
