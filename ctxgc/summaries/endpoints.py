"""Which endpoint a policy's summaries go to, and what has been spent there."""

import os

from django.conf import settings
from django.db.models import Sum
from django.utils import timezone

from ctxgc.engine.policy import Policy
from ctxgc.engine.prices import Prices, TokenRates
from ctxgc.errors import Refused
from ctxgc.llm.catalogue import list_price
from ctxgc.llm.client import EndpointConfig
from ctxgc.llm.failures import PermanentFailure
from ctxgc.models import Call, Endpoint, Preset
from ctxgc.models.endpoint import (
    BUILT_IN_SUMMARIZER,
    DEFAULT_ENDPOINT,
)
from ctxgc.models.key_variables import DEFAULT_KEY_VARIABLE, read_key

DEFAULT_MODEL = "gpt-4o-mini"


def endpoint_for(policy: Policy) -> Endpoint | None:
    """The policy's endpoint, or else the environment's. None means the built-in summarizer."""
    if policy.endpoint == BUILT_IN_SUMMARIZER or not (policy.endpoint or settings.SUMMARIZER_URL):
        return None
    if not policy.endpoint:
        return Endpoint(
            name=DEFAULT_ENDPOINT,
            url=settings.SUMMARIZER_URL,
            model=settings.SUMMARIZER_MODEL,
            key_variable=DEFAULT_KEY_VARIABLE if os.environ.get(DEFAULT_KEY_VARIABLE) else "",
            window=settings.SUMMARIZER_WINDOW or None,
            daily_cap=settings.SUMMARIZER_DAILY_CAP,
        )
    if endpoint := Endpoint.objects.filter(name=policy.endpoint).first():
        return endpoint
    raise PermanentFailure(f"no endpoint is named {policy.endpoint!r}; add it in the admin")


def target_for(endpoint: Endpoint, policy: Policy) -> EndpointConfig:
    try:
        key = read_key(endpoint.key_variable, endpoint.url, "worker")
    except Refused as refusal:
        raise PermanentFailure(str(refusal)) from None
    model = summarizer_model(endpoint, policy)
    return EndpointConfig(
        endpoint.name, endpoint.url, model, key, policy.timeout, preset_parameters(policy)
    )


def summarizer_model(endpoint: Endpoint, policy: Policy) -> str:
    return policy.summarization_model or endpoint.model or DEFAULT_MODEL


def preset_parameters(policy: Policy) -> dict[str, object]:
    if not policy.preset:
        return {}
    if preset := Preset.objects.filter(name=policy.preset).first():
        return dict(preset.parameters)
    raise PermanentFailure(f"no preset is named {policy.preset!r}; add it in the admin")


def endpoint_prices(endpoint: Endpoint, model: str) -> Prices | None:
    """The prices that an admin set on the endpoint, which override the model's list prices."""
    if (input := endpoint.input_price) is None:
        return None
    output = input if endpoint.output_price is None else endpoint.output_price
    return Prices(model, (TokenRates(input, output),))


def call_cost(
    endpoint: Endpoint, model: str, input_tokens: int, output_tokens: int
) -> float | None:
    if prices := endpoint_prices(endpoint, model):
        return prices.call(input_tokens, output_tokens)
    return list_price(model, input_tokens, output_tokens)


def spent_today(endpoint: Endpoint, **conditions: object) -> float:
    """Includes the cost reserved for calls that have not been answered yet."""
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    calls = Call.objects.filter(endpoint=endpoint.name, time__gte=midnight, **conditions)
    return calls.aggregate(spent=Sum("cost"))["spent"] or 0.0
