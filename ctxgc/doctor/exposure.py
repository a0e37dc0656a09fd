"""How the server is reached."""

from collections.abc import Iterator

from django.conf import settings
from django.core import checks

from ctxgc.doctor.findings import CheckResult, ok, warning


def check_security() -> Iterator[CheckResult]:
    reached = f"behind TLS at {', '.join(settings.TLS_PROXY)}" if settings.TLS_PROXY else "no TLS"
    rate = f"{settings.RATE_LIMIT:,} requests a minute" if settings.RATE_LIMIT else "no rate limit"
    yield from list(_problems()) or [ok(f"{reached}; {rate} for each token")]


def _problems() -> Iterator[CheckResult]:
    names = settings.NAMED_HOSTS
    if "*" in names:
        yield warning("the server answers to any name", "List its own in CTXGC_ALLOWED_HOSTS.")
    if settings.TLS_PROXY:
        if not names:
            yield warning(
                "the server answers only to localhost, though it is behind a proxy",
                "Put the name that people use in CTXGC_ALLOWED_HOSTS.",
            )
        for issue in checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True):
            yield warning(str(issue.msg), "`ctxgc check --deploy` has more.")
    elif names:
        yield warning(
            f"{names[0]} is served without TLS, so passwords and tokens travel as they are",
            "Put a proxy that ends TLS in front, and give its address in CTXGC_TLS_PROXY.",
        )
