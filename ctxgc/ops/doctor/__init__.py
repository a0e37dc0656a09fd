"""`ctxgc doctor`: what is wrong with an installation, and what to do about it. It only reads."""

from collections.abc import Callable, Iterable, Iterator

from django.db import Error

from ctxgc.ops.doctor import data, endpoints, services, setup
from ctxgc.ops.doctor.findings import CheckResult, Level, fault, warning

Check = Callable[[], Iterable[CheckResult]]


def run_checks(*, with_data: bool = True) -> Iterator[tuple[str, CheckResult]]:
    """Run all the checks, and yield (name of the check, finding)."""
    needing_database: dict[str, Check] = {
        "worker": services.check_workers,
        "schedules": services.check_schedules,
        "jobs": services.check_jobs,
        "endpoints": endpoints.check_endpoints,
        **({"storage": data.check_storage, "data": data.check_sessions} if with_data else {}),
    }
    yield from _run_check("settings", setup.check_settings)
    yield from _run_check("security", setup.check_security)
    yield from _run_check("sign-in", endpoints.check_sign_in_provider)
    yield from _run_check("broker", services.check_broker)
    for name, check in (("database", setup.check_database), ("migrations", setup.check_migrations)):
        findings = list(_run_check(name, check))
        yield from findings
        if any(finding.level is Level.FAULT for _, finding in findings):
            skipped = f"not checked: {', '.join(needing_database)}"
            yield "the rest", warning(skipped, f"Mend the {name} first.")
            return
    for each in needing_database.items():
        yield from _run_check(*each)


def _run_check(name: str, check: Check) -> Iterator[tuple[str, CheckResult]]:
    try:
        for finding in check():
            yield name, finding
    except Error as error:
        yield name, fault(f"the database failed: {error}", setup.database_advice())
    except Exception as error:  # the other checks must still run
        advice = "Install ctxgc again and, if this stays, report it as a bug."
        yield name, fault(f"the check itself failed: {error!r}", advice)
