"""Create and update named policies."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import BUILT_IN_POLICIES, read_policy
from ctxgc.errors import BadInput
from ctxgc.models import Policy, Session
from ctxgc.sessions.lookups import check_new_name


def install_built_in_policies() -> None:
    """Create the missing built-in policies. Edited ones are left as they are."""
    for name, (description, settings) in BUILT_IN_POLICIES.items():
        defaults = {"description": description, "settings": settings}
        Policy.objects.get_or_create(name=name, defaults=defaults)


@transaction.atomic
def save_policy(name: str, settings: Mapping[str, Any], description: str | None = None) -> Policy:
    """Create or replace a policy. Its sessions pick it up at their next write or review."""
    check_new_name(name)
    policy = Policy.objects.filter(name=name).first() or Policy(name=name)
    policy.settings = check_settings(policy, settings)
    if description is not None:
        policy.description = shorten(description.replace("\0", ""), 300)
    policy.save()
    _schedule_reviews(policy)
    return policy


def _schedule_reviews(policy: Policy) -> None:
    """Mark its sessions for review. Locked ones are marked after the commit, to avoid deadlock."""
    now = timezone.now()
    unlocked = policy.sessions.select_for_update(no_key=True, skip_locked=True).values("id")
    Session.objects.filter(id__in=unlocked).update(review_at=now)
    for id in policy.sessions.exclude(review_at=now).values_list("id", flat=True):
        transaction.on_commit(partial(Session.objects.filter(id=id).update, review_at=now))


def check_settings(policy: Policy, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the settings, also with each session's overrides. Return the non-default ones."""
    checked = read_policy(settings).model_dump(exclude_defaults=True)
    if policy.pk:
        for id, overrides in policy.sessions.exclude(overrides={}).values_list("id", "overrides"):
            try:
                read_policy(checked, overrides)
            except BadInput as error:
                raise error.within(f"with the overrides of session {id}") from None
    return checked
