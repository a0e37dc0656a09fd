"""Named policies."""

import re
from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.engine.policy import BUILT_IN, read_policy
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput
from ctxgc.models import Policy


def install_built_in() -> None:
    """Adds those that are missing. One that has been edited stays as it is."""
    for name, (description, settings) in BUILT_IN.items():
        Policy.objects.get_or_create(
            name=name, defaults={"description": description, "settings": settings}
        )


@transaction.atomic
def save_policy(name: str, settings: Mapping[str, Any], description: str | None = None) -> Policy:
    """Creates or replaces it. Its sessions follow at their next write, or at the next sweep."""
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise BadInput("use up to 64 letters, digits, hyphens and underscores", "name")
    policy = Policy.objects.filter(name=name).first() or Policy(name=name)
    policy.settings = check_settings(policy, settings)
    if description is not None:
        policy.description = shorten(description.replace("\0", ""), 300)
    policy.save()
    policy.sessions.update(review_at=timezone.now())
    return policy


def check_settings(policy: Policy, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without their defaults, if they also go with every session's overrides."""
    checked = read_policy(settings).model_dump(exclude_defaults=True)
    if policy.pk:
        for id, overrides in policy.sessions.exclude(overrides={}).values_list("id", "overrides"):
            try:
                read_policy(checked, overrides)
            except BadInput as error:
                raise error.within(f"with the overrides of session {id}") from None
    return checked
