"""`ctxgc doctor`: what is wrong with an installation, and what to do about it. It only reads."""

from collections.abc import Callable, Iterable, Iterator

from django.db import Error

from ctxgc.doctor import data, endpoints, exposure, services, setup
from ctxgc.doctor.findings import Finding, Level, fault, warning

Check = Callable[[], Iterable[Finding]]


def examine(*, with_data: bool = True) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of its check."""
    later: dict[str, Check] = {
        "worker": services.check_workers,
        "schedules": services.check_schedules,
        "jobs": services.check_jobs,
        "endpoints": endpoints.check_endpoints,
        **({"storage": data.check_storage, "data": data.check_sessions} if with_data else {}),
    }
    yield from _run("settings", setup.check_settings)
    yield from _run("security", exposure.check_exposure)
    yield from _run("broker", services.check_broker)
    for name, check in (("database", setup.check_database), ("migrations", setup.check_migrations)):
        findings = list(_run(name, check))
        yield from findings
        if any(finding.level is Level.FAULT for _, finding in findings):
            skipped = f"not checked: {', '.join(later)}"
            yield "the rest", warning(skipped, f"Mend the {name} first.")
            return
    for each in later.items():
        yield from _run(*each)


def _run(name: str, check: Check) -> Iterator[tuple[str, Finding]]:
    try:
        for finding in check():
            yield name, finding
    except Error as error:
        yield name, fault(f"the database failed: {error}", setup.advice_on_database())
    except Exception as error:  # the other checks are still due
        advice = "Install ctxgc again and, if this stays, report it as a bug."
        yield name, fault(f"the check itself failed: {error!r}", advice)
