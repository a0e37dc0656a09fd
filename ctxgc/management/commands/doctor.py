from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.core.management.base import CommandParser
from django.db import Error, connection

from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.ops import doctor
from ctxgc.ops.doctor.data import check_session
from ctxgc.ops.doctor.findings import CheckResult, Level, ok
from ctxgc.ops.repair import repair_session

Findings = Iterable[tuple[str, CheckResult]]

# For each check and level. --json lists them all.
MAX_FINDINGS_SHOWN = 20


class Command(base.Command):
    help = "Check settings, database, broker, workers, endpoints and the stored data"

    def add_arguments(self, parser: CommandParser) -> None:
        depth = parser.add_mutually_exclusive_group()
        depth.add_argument("--quick", action="store_true", help="leave out the stored data")
        depth.add_argument(
            "--repair", action="store_true", help="work out wrong totals and search text again"
        )
        parser.add_argument("--json", action="store_true", help="print the findings as JSON")

    def prepare(self) -> None:
        if connection.vendor == "sqlite":
            with suppress(Error, OSError):  # the checks say what is wrong
                super().prepare()

    def handle(self, *, quick: bool, repair: bool, json: bool, **_: Any) -> None:
        findings: Findings = doctor.run_checks(with_data=not quick)
        if repair:
            findings = _repair_and_recheck(list(findings))
        levels = self.as_json(list(findings)) if json else self.as_text(findings)
        if faults := levels.count(Level.FAULT):
            raise Refused(f"{faults:,} {'fault' if faults == 1 else 'faults'} found")

    def as_json(self, findings: list[tuple[str, CheckResult]]) -> list[Level]:
        rows = [
            {
                "check": check,
                "level": finding.level,
                "session": finding.session or None,
                "text": finding.text,
                "advice": finding.advice or None,
            }
            for check, finding in findings
        ]
        self.print_json({"findings": rows})
        return [finding.level for _, finding in findings]

    def as_text(self, findings: Findings) -> list[Level]:
        seen: Counter[tuple[str, Level]] = Counter()
        for check, finding in findings:
            seen[check, finding.level] += 1
            if seen[check, finding.level] <= MAX_FINDINGS_SHOWN:
                where = f"session {finding.session}: " if finding.session else ""
                self.line(finding.level, check, where + finding.text)
                if finding.advice:
                    self.line("", "", f"→ {finding.advice}")
        for (check, level), count in seen.items():
            if (hidden := count - MAX_FINDINGS_SHOWN) > 0:
                self.line(level, check, f"and {hidden:,} more, which --json lists")
        return [level for _, level in seen.elements()]

    def line(self, level: str, check: str, text: str) -> None:
        self.stdout.write(f"{level:<8} {check:<11} {printable(text)}")
        self.stdout.flush()


def _repair_and_recheck(
    findings: list[tuple[str, CheckResult]],
) -> Iterator[tuple[str, CheckResult]]:
    """Repair the sessions that can be, and replace their findings with fresh ones."""
    ids = {finding.session for _, finding in findings if finding.repairable}
    yield from ((check, f) for check, f in findings if check != "data" or f.session not in ids)
    for id in sorted(ids):
        repair_session(id)
        yield from (("data", f) for f in check_session(id) or [ok(f"session {id} was repaired")])
