"""Named policies."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.engine.policy import BUILT_IN, read_policy
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput
from ctxgc.models import Policy, Session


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
    _review_sessions(policy)
    return policy


def _review_sessions(policy: Policy) -> None:
    """Waiting for one session while holding others could deadlock, so busy ones come later."""
    now = timezone.now()
    free = policy.sessions.select_for_update(no_key=True, skip_locked=True).values("id")
    Session.objects.filter(id__in=free).update(review_at=now)
    for id in policy.sessions.exclude(review_at=now).values_list("id", flat=True):
        transaction.on_commit(partial(Session.objects.filter(id=id).update, review_at=now))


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
