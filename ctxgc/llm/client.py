"""One request to an OpenAI-compatible endpoint."""

import asyncio
import json
import os
import re
import threading
import time
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from ctxgc.engine.keep.secrets import REDACTED, redact
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.llm.failures import (
    CallCancelled,
    ModelFailure,
    NoResponse,
    PermanentFailure,
    RequestRejected,
    RequestTooLarge,
)
from ctxgc.llm.overflow import is_overflow

if TYPE_CHECKING:
    from openai import APIStatusError
    from openai.types import CompletionUsage
    from openai.types.chat import ChatCompletion

MAX_WAIT_SECONDS = 3_600

MIN_REPLY_LIMIT = 64

# The parameters that limit a reply's length, in the order in which they are tried.
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_UNSUPPORTED = re.compile(
    r"unsupported|not supported|not support|unknown|unrecogni[sz]ed|unexpected|not permitted"
    r"|not allowed|deprecated|instead",
    re.IGNORECASE,
)
_TOO_HIGH = re.compile(
    r"too (large|high|big)|at most|less than|greater than|above|exceed|maximum|range|between",
    re.IGNORECASE,
)
# For each URL and model, the parameters that it has refused since this process started.
_refused: dict[tuple[str, str], set[str]] = {}


@dataclass(frozen=True, slots=True)
class EndpointConfig:
    """An endpoint's URL, model, key and parameters."""

    name: str
    url: str
    model: str
    key: str = field(default="", repr=False)
    timeout: float = 120
    parameters: Mapping[str, Any] = field(default_factory=dict)
    tools: Sequence[Any] = ()


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    finish_reason: str
    refusal: str
    tool_calls: list[Any]  # the function of each, with its `name` and `arguments`
    input_tokens: int
    output_tokens: int


def refused_parameters(target: EndpointConfig) -> set[str]:
    return _refused.setdefault((target.url, target.model), set())


def reply_limit(target: EndpointConfig, reply_tokens: int) -> int:
    """The most tokens that a reply may have. A preset's limit overrides the caller's."""
    limits = (target.parameters.get(name) for name in _LIMIT_NAMES)
    return next((n for n in limits if isinstance(n, int) and n > 0), reply_tokens)


def complete(
    target: EndpointConfig,
    messages: list[dict[str, Any]],
    reply_tokens: int,
    abandon: threading.Event | None = None,
) -> Completion:
    """Call the model, retrying without any parameter that the endpoint rejects by name.

    A rejected reply limit is renamed or lowered, but never left out. Setting `abandon` cancels a
    call in progress.
    """
    import openai  # takes a second to load, and most installations never call a model

    refused, limit = refused_parameters(target), reply_limit(target, reply_tokens)
    old_name, new_name = _LIMIT_NAMES
    while True:
        limit_name = new_name if old_name in refused or new_name in target.parameters else old_name
        left_out = {*refused, *_LIMIT_NAMES}
        parameters = {k: v for k, v in target.parameters.items() if k not in left_out}
        parameters[limit_name] = limit
        try:
            request = _await_unless_abandoned(abandon, _post(target, messages, parameters))
            return _read_completion(asyncio.run(request), target)
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise ModelFailure("the reply is not a chat completion: it is not valid JSON") from None
        except (TimeoutError, openai.APITimeoutError):
            raise NoResponse(f"no reply within {target.timeout:g} seconds") from None
        except openai.APIConnectionError as error:
            raise _connection_failure(error, target) from None
        except openai.APIStatusError as error:
            detail = _error_message(error.body) or error.message
            failure = _status_failure(error, _redact_error(detail, target))
            if not isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError):
                raise failure from None
        named = min((name for name in parameters if name in detail), key=detail.find, default=None)
        if is_overflow(detail):
            raise failure
        if named and named != limit_name:
            refused.add(named)
        elif not any(name in detail for name in _LIMIT_NAMES):
            raise failure
        elif _TOO_HIGH.search(detail) or not _UNSUPPORTED.search(detail):
            if (limit := _lowered_limit(limit, detail)) < MIN_REPLY_LIMIT:
                raise failure
        elif limit_name == old_name:
            refused.add(old_name)
        else:
            raise failure


def _lowered_limit(limit: int, detail: str) -> int:
    """The limit named in an error, or else half. Numbers under 500 may be HTTP statuses."""
    numbers = (int(n.replace(",", "")) for n in re.findall(r"\b\d{1,7}(?:,\d{3})?\b", detail))
    return max((n for n in numbers if 500 <= n < limit), default=limit // 2)


def _connection_failure(error: Exception, target: EndpointConfig) -> ModelFailure:
    import httpx2  # slow to import

    cause = _redact_error(str(error.__cause__ or "") or "it broke off", target)
    kind = ModelFailure if isinstance(error.__cause__, httpx2.ConnectError) else NoResponse
    return kind(f"the connection to the endpoint failed: {cause}")


async def _await_unless_abandoned(
    abandon: threading.Event | None, request: Coroutine[Any, Any, Any]
) -> Any:
    task = asyncio.create_task(request)
    while not (await asyncio.wait([task], timeout=0.2))[0]:
        if abandon and abandon.is_set():
            raise CallCancelled
    return task.result()


async def _post(
    target: EndpointConfig, messages: list[Any], parameters: dict[str, Any]
) -> "ChatCompletion":
    import openai

    # The SDK would add these from the environment, where they are meant for some other service.
    inherited = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = ["OpenAI-Organization", "OpenAI-Project"]
    names += [header.partition(":")[0].strip() for header in inherited]
    headers: dict[str, Any] = dict.fromkeys(filter(None, names), openai.omit)
    headers["Authorization"] = f"Bearer {target.key}" if target.key else openai.omit
    client = openai.AsyncOpenAI(
        base_url=target.url,
        api_key=target.key or "unused",
        max_retries=0,
        timeout=target.timeout,
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
    )
    # The SDK's own timeout is for each read, which a reply that trickles in never exceeds.
    async with asyncio.timeout(target.timeout), client:
        return await client.chat.completions.create(
            model=target.model,
            messages=messages,
            extra_body={**parameters, "tools": target.tools} if target.tools else parameters,
            extra_headers=headers,
        )


def _parse_retry_after(retry_after: str) -> float:
    """Parse Retry-After, which is a date or a number of seconds, possibly with a fraction."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return min(float(retry_after), MAX_WAIT_SECONDS)
    date = parsedate_tz(retry_after)
    seconds = mktime_tz(date) - time.time() if date and date[0] < 9_999 else 0
    return min(max(seconds, 0), MAX_WAIT_SECONDS)


def _status_failure(error: "APIStatusError", detail: str) -> ModelFailure:
    import openai

    cause = f"the endpoint answered {error.status_code}: {detail}"
    limited = isinstance(error, openai.RateLimitError)
    # A request that exceeds the per-minute token limit by itself gets a 429 however long we wait.
    too_large = "request too large" in detail.lower() if limited else is_overflow(detail)
    if too_large or error.status_code == 413:
        return RequestTooLarge(cause)
    transient = openai.RateLimitError | openai.ConflictError | openai.InternalServerError
    if isinstance(error, transient) or error.status_code == 408:
        return ModelFailure(
            cause, _parse_retry_after(error.response.headers.get("retry-after", ""))
        )
    return RequestRejected(cause) if error.status_code in (400, 422) else PermanentFailure(cause)


def _read_completion(reply: "ChatCompletion", target: EndpointConfig) -> Completion:
    """The SDK doesn't validate responses, so this may get an error body with status 200."""
    try:
        choice = reply.choices[0]
        message = choice.message
        text: Any = message.content or ""
        if isinstance(text, list):
            text = "".join(block.get("text", "") for block in text)
        calls = [getattr(call, "function", None) or call for call in message.tool_calls or ()]
        return Completion(
            text=replace_surrogates(text),
            finish_reason=str(choice.finish_reason or "").lower(),
            refusal=str(message.refusal or ""),
            tool_calls=calls or list(filter(None, [message.function_call])),
            input_tokens=_input_tokens(reply.usage),
            output_tokens=_count(reply.usage, "completion_tokens"),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        body = reply.to_dict(warnings=False) if hasattr(reply, "to_dict") else reply
        detail = _redact_error(_error_message(body) or str(body), target)
        raise ModelFailure(f"the reply is not a chat completion: {detail}") from None


def _input_tokens(usage: "CompletionUsage | None") -> int:
    """Some gateways report Anthropic's cached tokens separately from `prompt_tokens`."""
    prompt = _count(usage, "prompt_tokens")
    cached = _count(usage, "cache_read_input_tokens") + _count(usage, "cache_creation_input_tokens")
    return prompt if prompt >= cached else prompt + cached


def _count(usage: "CompletionUsage | None", name: str) -> int:
    return max(0, int(getattr(usage, name, 0) or 0))


def _error_message(body: Any) -> str:
    inner = body.get("error", body) if isinstance(body, dict) else body
    detail = inner.get("message") if isinstance(inner, dict) else inner
    return detail if isinstance(detail, str) else ""


def _redact_error(text: str, target: EndpointConfig) -> str:
    """Redact and shorten an error message. Providers quote the API key in them."""
    return shorten(redact(text.replace(target.key, REDACTED) if target.key else text), 300)
