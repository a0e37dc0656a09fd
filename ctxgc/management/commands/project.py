from typing import Any

from django.core.management.base import CommandParser

from ctxgc.accounts.projects import create_project
from ctxgc.engine.policy import DEFAULT_POLICY
from ctxgc.management import base
from ctxgc.models import Project


class Command(base.Command):
    help = "Create and list the projects that keep teams' sessions and tokens apart"

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="list them with their defaults")
        create = verbs.add_parser("create", help="make one, with defaults for its sessions")
        create.add_argument("name", metavar="NAME")
        create.add_argument("--policy", metavar="NAME", help=f"default: {DEFAULT_POLICY}")
        base.add_budget_option(create, "default: the model's window, less room for the reply")

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "create":
            projects = [create_project(options["name"], options["policy"], options["budget"])]
        else:
            projects = list(Project.objects.select_related("policy"))
        for project in projects:
            budget = f"  budget {project.budget:,}" if project.budget else ""
            mode = "  observes" if project.observe else ""
            self.stdout.write(f"{project}  {project.policy or DEFAULT_POLICY}{budget}{mode}")
