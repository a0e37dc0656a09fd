"""Call a model, enforcing the daily cost cap and recording what the call cost."""

import json
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import connection, transaction

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import Policy
from ctxgc.engine.tokens import TokenMeter
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.client import Completion, EndpointConfig, complete, refused_parameters, reply_limit
from ctxgc.llm.failures import ModelFailure, NoResponse, PermanentFailure
from ctxgc.llm.replies import check_prompt_not_truncated
from ctxgc.models import Call, Endpoint, Job
from ctxgc.sessions.writing import writing
from ctxgc.summaries.endpoints import call_cost, endpoint_for, spent_today, target_for
from ctxgc.summaries.summarizers import ModelSummarizer

# A provider may count up to this many times our number of prompt tokens.
COUNTING_MARGIN = 1.2
TEST_SUMMARY_TOKENS = 500
_CAP_LOCK_ID = 0x63617073  # any number that no other advisory lock of ours has


def call_model(
    endpoint: Endpoint,
    target: EndpointConfig,
    job: Job | None,
    messages: list[dict[str, Any]],
    reply_tokens: int,
    abandon: threading.Event | None = None,
    prompt_tokens: int = 0,
) -> Completion:
    """Give `prompt_tokens` if there is more than text. Usage that isn't reported is estimated."""
    meter, texts = find_model(target.model).meter, list(_texts(messages))
    sent = prompt_tokens or sum(map(meter.count, texts))
    max_input = round((sent + meter.count(json.dumps(target.tools))) * COUNTING_MARGIN)
    call = _reserve(endpoint, target, max_input, reply_limit(target, reply_tokens))
    if not connection.in_atomic_block:
        connection.close()  # free it for others; it might also time out during the call
    try:
        completion = complete(target, messages, reply_tokens, abandon)
    except ModelFailure as failure:
        if call.id and not isinstance(failure, NoResponse):
            call.delete()
        raise
    call.job = job and Job.objects.filter(id=job.id).first()  # its session may have been purged
    call.input_tokens = completion.input_tokens or sent
    call.output_tokens = completion.output_tokens or meter.count(completion.text)
    call.cost = call_cost(endpoint, target.model, call.input_tokens, call.output_tokens)
    call.save()
    if job and call.cost:
        with writing(job.session_id, touch=False) as session:
            session.summary_cost += call.cost
    # Use the tokenizer that counts lowest, since the model's own meter overestimates.
    check_prompt_not_truncated(completion, sum(map(TokenMeter().count, texts)))
    return replace(completion, input_tokens=call.input_tokens, output_tokens=call.output_tokens)


def _texts(messages: list[dict[str, Any]]) -> Iterator[str]:
    for message in messages:
        content = message.get("content") or ""
        yield from [content] if isinstance(content, str) else (b.get("text", "") for b in content)
        calls = message.get("tool_calls", ())
        yield from (call["function"]["arguments"] for call in calls if "function" in call)


def check_summarizer(policy: Policy) -> str:
    if endpoint := endpoint_for(policy):
        return check_endpoint(endpoint, policy)
    return "No endpoint is set, so the built-in extractive summarizer is used."


def check_endpoint(endpoint: Endpoint, policy: Policy) -> str:
    """Test the endpoint by summarizing a sample conversation. Fails where a real job would."""
    target = target_for(endpoint, policy)
    call = partial(call_model, endpoint, target, None)
    text = ModelSummarizer(
        target, endpoint.window, policy, TEST_SUMMARY_TOKENS, call
    ).summarize_sample()
    refused = ", ".join(sorted(refused_parameters(target)))
    adapted = f" It refuses {refused}, so calls do without." if refused else ""
    return f"{target.model} answered with a usable summary: {shorten(text, 60)!r}.{adapted}"


def _reserve(
    endpoint: Endpoint, target: EndpointConfig, input_tokens: int, output_tokens: int
) -> Call:
    """Build the call's row. Under a cap, save it at once so that other workers count its cost."""
    call, cap = Call(endpoint=endpoint.name, input_tokens=0, output_tokens=0), endpoint.daily_cap
    if cap is None:
        return call
    call.cost = call_cost(endpoint, target.model, input_tokens, output_tokens)
    if call.cost is None:
        raise PermanentFailure(
            f"the endpoint has a daily cap, and no price is known for {target.model}"
        )
    with transaction.atomic():  # on SQLite, this alone makes other writers wait
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_CAP_LOCK_ID])
        if (taken := spent_today(endpoint)) + call.cost <= cap:
            call.save()
            return call
        spent = spent_today(endpoint, input_tokens__gt=0)
    cause = f"the daily cap of ${cap:g} is reached (${spent:.4f} spent today"
    if spent + call.cost > cap:
        raise PermanentFailure(f"{cause}, and this call could cost ${call.cost:.4f})")
    # Calls in flight usually cost less than was reserved, so a retry may fit.
    raise ModelFailure(f"{cause}, and ${taken - spent:.4f} set aside for calls with no answer yet)")
