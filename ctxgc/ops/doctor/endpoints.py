"""Checks the sign-in provider, and asks each LLM endpoint for its model list, which is free."""

import os
from collections.abc import Iterator
from itertools import product

from django.conf import settings

from ctxgc.engine.policy import read_policy
from ctxgc.errors import BadInput, Refused, SignInFailed
from ctxgc.formats.dialects.interface import Provider
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.llm.failures import PermanentFailure
from ctxgc.models import Endpoint, Policy, Project, Session
from ctxgc.ops.doctor.findings import CheckResult, fault, ok, url_without_secrets
from ctxgc.summaries.endpoints import endpoint_for, preset_parameters, target_for

TIMEOUT_SECONDS = 10


def check_endpoints() -> Iterator[CheckResult]:
    findings = [*_check_policies(), *_check_summarizers(), *_check_upstreams()]
    yield from findings or [ok("none is set, so no conversation leaves this machine")]


def check_sign_in_provider() -> Iterator[CheckResult]:
    if not settings.OIDC_ISSUER:
        return
    from ctxgc.accounts import oidc

    try:
        oidc.discover()
    except SignInFailed as error:
        yield fault(str(error), "Check CTXGC_OIDC_ISSUER, and that the provider is running.")
    else:
        yield ok(f"{settings.OIDC_ISSUER} answers; only a sign-in tests the client's id and secret")


def _check_policies() -> Iterator[CheckResult]:
    custom = Session.objects.filter(overrides__has_any_keys=["endpoint", "preset"], archived=False)
    to_check = [
        *((f"policy {policy.name}", "", policy.settings) for policy in Policy.objects.all()),
        *(("its settings", id, values) for id, values in custom.values_list("id", "settings")),
    ]
    for name, session, values in to_check:
        try:
            endpoint_for(policy := read_policy(values))
            preset_parameters(policy)
        except (BadInput, PermanentFailure) as error:
            yield fault(f"{name}: {error}", "Mend it in the admin.", session)


def _check_summarizers() -> Iterator[CheckResult]:
    policy = read_policy()
    for endpoint in filter(None, (endpoint_for(policy), *Endpoint.objects.order_by("name"))):
        name = f"summarizer {endpoint.name}"
        try:
            key = target_for(endpoint, policy).key
        except PermanentFailure as error:
            advice = "Put its key in a variable of its own, for the worker and for this command."
            yield fault(f"{name}: {error}", advice)
        else:
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            yield _probe(name, endpoint.url, "/models", headers, needs_key=True)


def _check_upstreams() -> Iterator[CheckResult]:
    for name, url in settings.UPSTREAMS.items():
        if not url:
            continue
        provider = PROVIDERS[name]
        key = os.environ.get(provider.key_variable, "").strip()
        yield _probe_upstream(f"{name} upstream", provider, url, key)
    for project, provider in product(Project.objects.all(), PROVIDERS.values()):
        if url := project.own_upstream(provider)[0]:
            name = f"{provider.name} upstream of project {project}"
            try:
                yield _probe_upstream(name, provider, url, project.key_for(provider, url))
            except Refused as refusal:
                advice = "Put its key in a variable of its own, for the server and this command."
                yield fault(f"{name}: {refusal}", advice)


def _probe_upstream(name: str, provider: Provider, url: str, key: str) -> CheckResult:
    # If the server has no key, callers bring their own, so a 401 is expected here.
    headers = dict([provider.key_header(key)]) | provider.required_headers if key else {}
    return _probe(name, url, provider.models_path, headers, needs_key=bool(key))


def _probe(
    name: str, url: str, path: str, headers: dict[str, str], *, needs_key: bool
) -> CheckResult:
    import httpx2  # slow to import, and `ctxgc --help` loads every command

    name = f"{name} at {url_without_secrets(url)}"
    try:
        status = httpx2.get(
            url.rstrip("/") + path, headers=headers, timeout=TIMEOUT_SECONDS
        ).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        cause = str(error) or type(error).__name__
        return fault(f"{name} can't be reached: {cause}", "Check its URL, and that it is running.")
    # Not 403 or 404: a key may be barred from the list alone, and not every server has one.
    if status == 401 and needs_key:
        return fault(f"{name} refuses the key", "Set a key that it accepts.")
    if status >= 500 and status != 501:
        return fault(f"{name} answers {status}", "See that service's own log or status page.")
    if 300 <= status < 400:
        return fault(f"{name} redirects", "Set the URL that it leads to: none is followed.")
    return ok(f"{name} answers")
