"""Calling a model: within the day's cap, and with what it cost on record."""

import threading

from django.db import connection

from ctxgc.actions.writing import writing
from ctxgc.engine.policy import Policy
from ctxgc.engine.prose import shorten
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.client import Completion, Target, complete, refused_parameters
from ctxgc.llm.failures import Failure, Permanent
from ctxgc.llm.replies import visible_text
from ctxgc.models import Call, Endpoint, Job
from ctxgc.queries.endpoints import cost_of, endpoint_for, spent_today, target_for


def ask(
    endpoint: Endpoint,
    target: Target,
    job: Job | None,
    messages: list[dict[str, str]],
    reply_tokens: int,
    abandon: threading.Event | None = None,
) -> Completion:
    meter = find_model(target.model).meter
    sent = sum(meter.count(message["content"]) for message in messages)
    _check_cap(endpoint, target, sent, reply_tokens)
    if not connection.in_atomic_block:
        connection.close()  # others can use it meanwhile, and it may not outlast the call
    completion = complete(target, messages, reply_tokens, abandon)
    used = (
        completion.input_tokens or sent,
        completion.output_tokens or meter.count(completion.text),
    )
    call = Call.objects.create(
        endpoint=endpoint.name,
        job=job and Job.objects.filter(id=job.id).first(),  # its session may have been purged
        input_tokens=used[0],
        output_tokens=used[1],
        cost=cost_of(endpoint, target.model, *used),
    )
    if job and call.cost:
        with writing(job.session_id, touch=False) as session:
            session.summary_cost += call.cost
    return completion


def try_summarizer(policy: Policy) -> str:
    if endpoint := endpoint_for(policy):
        return try_endpoint(endpoint, policy)
    return "No endpoint is set, so the built-in extractive summarizer is used."


def try_endpoint(endpoint: Endpoint, policy: Policy) -> str:
    """Sends a question with nothing of any session in it, and says how that went."""
    target = target_for(endpoint, policy)
    completion = ask(
        endpoint, target, None, [{"role": "user", "content": "Reply with: ready"}], 1_000
    )
    if not (text := visible_text(completion)):
        raise Failure(
            f"{target.model} answered with no text (finish reason: {completion.finish_reason})"
        )
    refused = ", ".join(sorted(refused_parameters(target)))
    adapted = f" It refuses {refused}, so calls do without." if refused else ""
    return f"{target.model} answered {shorten(text, 60)!r}.{adapted}"


def _check_cap(endpoint: Endpoint, target: Target, input_tokens: int, output_tokens: int) -> None:
    if endpoint.daily_cap is None:
        return
    most = cost_of(endpoint, target.model, input_tokens, output_tokens)
    if most is None:
        raise Permanent(f"the endpoint has a daily cap, and no price is known for {target.model}")
    if (spent := spent_today(endpoint)) + most > endpoint.daily_cap:
        raise Permanent(
            f"the daily cap of ${endpoint.daily_cap:g} is reached (${spent:.4f} spent today)"
        )
