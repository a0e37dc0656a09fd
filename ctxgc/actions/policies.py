"""Named policies."""

from ctxgc.engine.policy import BUILT_IN
from ctxgc.models import Policy


def install_built_in() -> None:
    """Adds those that are missing. One that has been edited stays as it is."""
    for name, (description, settings) in BUILT_IN.items():
        Policy.objects.get_or_create(
            name=name, defaults={"description": description, "settings": settings}
        )
