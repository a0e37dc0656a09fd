"""Creating projects, and choosing the one that something new goes into."""

from django.db import IntegrityError, transaction

from ctxgc.accounts.access import authorize
from ctxgc.engine.limits import validate_budget
from ctxgc.errors import BadInput
from ctxgc.models import Project, User
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.sessions.lookups import check_new_name, get_policy


def install_default_project() -> None:
    Project.objects.get_or_create(name=DEFAULT_PROJECT)


def create_project(name: str, policy: str | None = None, budget: int | None = None) -> Project:
    check_new_name(name)
    defaults = {
        "policy": None if policy is None else get_policy(policy),
        "budget": None if budget is None else validate_budget(budget),
    }
    try:
        with transaction.atomic():
            return Project.objects.create(name=name, **defaults)
    except IntegrityError:
        raise BadInput(f"a project is already named {name!r}", "name") from None


def chosen_project(user: User, name: str | None) -> Project:
    """The project that the user adds something to. One who has no choice need not name it."""
    choices = user.operated_projects
    if not name and len(choices) > 1 and DEFAULT_PROJECT not in choices:
        raise BadInput("choose a project")
    name = name or (choices[0] if len(choices) == 1 else DEFAULT_PROJECT)
    return authorize(user, Project, name, write=True)
