from collections import Counter
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.plan import Plan
from ctxgc.management import base
from ctxgc.management.report import describe_fates, describe_run, printable
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.web.formatting import NOTHING_TO_COLLECT


class Command(base.Command):
    help = "Collect a session now, or preview what that would do"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        base.add_budget_option(parser, "a new budget, which the session keeps")
        parser.add_argument("--dry-run", action="store_true", help="list the changes and make none")

    def handle(self, *, session: str, budget: int | None, dry_run: bool, **_: Any) -> None:
        if dry_run:
            self.print_plan(plan_collection(session, budget)[0])
            return
        run = collect(session, COMMAND_LINE, budget=budget)
        self.stdout.write(describe_run(run) if run and not run.event else NOTHING_TO_COLLECT)
        if budget:
            self.stdout.write(f"The session's budget is now {budget:,} tokens.")
        self.print_warnings(session, run)

    def print_plan(self, plan: Plan) -> None:
        if plan.empty:
            self.stdout.write(NOTHING_TO_COLLECT)
            return
        self.stdout.write("message   part  fate       tokens  reason      hint")
        for change in plan.changes:
            part = change.after
            self.stdout.write(
                f"{change.message:>7} {part.id:>6}  {part.fate:<9} {-change.reclaimed:>+7,}"
                f"  {part.placement.reason:<10}  {printable(part.hint)}"
            )
        fates = describe_fates(Counter(change.after.fate for change in plan.changes))
        self.stdout.write(
            f"Would go from {plan.before.tokens:,} to {plan.after.tokens:,} tokens ({fates})."
        )
        for concession in plan.concessions:
            self.tell(concession)
