"""A client for ctxgc's API. This is the only public module, and it imports no Django."""

import json
import math
import os
import random
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx2

from ctxgc.formats import thinking as _thinking

__all__ = ["Client", "Error", "Hit", "Info", "Session"]

Json = dict[str, Any]
Format = Literal["openai", "anthropic", "responses"]

_MIN_RETRY_PAUSE, _MAX_RETRY_PAUSE = 0.1, 1.0
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_UNAVAILABLE = (502, 503, 504)  # 502 and 504 come from a reverse proxy during a restart


class Error(Exception):
    """A request that failed. `status` is 0 if the server could not be reached."""

    def __init__(self, message: str, status: int = 0, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.status, self.field = status, field


@dataclass(frozen=True, slots=True)
class Info:
    title: str
    policy: str
    health: str
    budget: int
    tokens: int
    message_count: int
    messages_since_summary: int


@dataclass(frozen=True, slots=True)
class Hit:
    message_id: int | None
    part_id: int | None
    snippet: str


class Client:
    """`url` defaults to CTXGC_URL or else the local server, and `token` to CTXGC_TOKEN."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        timeout: float = 120,
        *,
        retry_for: float = 30,
    ) -> None:
        """`retry_for` is how many seconds to keep retrying during a restart or an outage."""
        self._retry_for, self._has_connected = retry_for, False
        url = url or os.environ.get("CTXGC_URL", "http://127.0.0.1:8000")
        if not (token := (token or os.environ.get("CTXGC_TOKEN", "")).strip()):
            raise Error("give a token, or set CTXGC_TOKEN; `ctxgc token create NAME` makes one")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._http = httpx2.Client(
            base_url=f"{url.rstrip('/')}/api/v1", headers=headers, timeout=timeout
        )

    def create_session(
        self,
        title: str | None = None,
        *,
        policy: str | None = None,
        budget: int | None = None,
        model: str | None = None,
        tools: Iterable[Json] | None = None,
        overrides: Mapping[str, Any] | None = None,
        parent: str | None = None,
        format: Format = "openai",
    ) -> "Session":
        """`tools` are the declarations sent with each request, so that the budget counts them."""
        body: Json = {
            "title": title,
            "policy": policy,
            "budget": budget,
            "model": model,
            "parent": parent,
            "tools": tools and list(tools),
            "overrides": overrides and dict(overrides),
        }
        given = {name: value for name, value in body.items() if value is not None}
        return Session(self, self._request("POST", "/sessions", given)["id"], format)

    def session(self, id: str, format: Format = "openai") -> "Session":
        return Session(self, id, format)

    def get_tools(self, format: Format = "openai") -> list[Json]:
        """The declarations of the tools with which a model manages its own context."""
        return list(self._request("GET", "/tools", format=format)["tools"])

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        key: str = "",
        repeatable: bool = False,
        **query: Any,
    ) -> Json:
        request = self._http.build_request(
            method,
            path,
            content=None if body is None else json.dumps(body, default=_to_json),
            params=query,
            headers={"Idempotency-Key": key} if key else None,
        )
        response = self._send(request, repeatable or bool(key) or method != "POST")
        try:
            answer: Json = response.json()
            if response.is_success:
                return answer
            raise Error(answer["error"]["message"], response.status_code, answer["error"]["field"])
        except (ValueError, LookupError, TypeError):
            raise Error(
                f"an answer with status {response.status_code} that is not ctxgc's",
                response.status_code,
            ) from None

    def _send(self, request: httpx2.Request, repeatable: bool) -> httpx2.Response:
        """Send with retries. If the server may have acted on it, retry only if `repeatable`."""
        pause, deadline = _MIN_RETRY_PAUSE, math.inf
        while True:
            failure: Exception | None = None
            try:
                response = self._http.send(request)
            except httpx2.TransportError as error:
                can_retry = repeatable or isinstance(error, _NOT_SENT)
                failure, retry_after = error, 0
            else:
                self._has_connected = True
                status, header = response.status_code, response.headers.get("Retry-After", "")
                can_retry = status == 429 or (repeatable and status in _UNAVAILABLE)
                retry_after = int(header) if header.isdecimal() else 0
            # A server that has never answered is more likely a wrong address than a restart.
            retry_for = self._retry_for if self._has_connected else min(self._retry_for, 1)
            deadline = min(deadline, time.monotonic() + retry_for)
            wait = retry_after + pause * random.uniform(0.5, 1)  # jitter
            if not can_retry or time.monotonic() + wait > deadline:
                if failure is None:
                    return response
                url = self._http.base_url
                raise Error(f"ctxgc at {url} can't be reached: {failure}") from failure
            time.sleep(wait)
            pause = min(2 * pause, _MAX_RETRY_PAUSE)


class Session:
    def __init__(self, client: Client, id: str, format: Format = "openai") -> None:
        self.id, self.format, self._client = id, format, client

    def append(self, *messages: Any, idempotency_key: str | None = None) -> list[int]:
        """Takes dictionaries, or the SDKs' own message objects. Returns the messages' ids."""
        if not messages:
            return []
        body = {"messages": messages, "format": self.format}
        key = idempotency_key or uuid.uuid4().hex
        return list(self._request("POST", "/messages", body, key=key)["ids"])

    def context(self, *, thinking: Mapping[str, Any] | None = None) -> Json:
        """The next payload, as arguments for the SDK: `messages`, and any `system` and `tools`.

        For the Responses API they are `input`, and any `instructions` and `tools`.
        Give Anthropic's `thinking` here and not to the SDK: the payload may need it changed.
        """
        payload = self._request("GET", "/context", format=self.format)
        keys = ("system", "messages", "instructions", "input", "tools")
        arguments: Json = {key: payload[key] for key in keys if key in payload}
        if thinking is not None:
            arguments["thinking"] = dict(thinking)
        if payload["unbound_thinking"] and _thinking.drop_stale_thinking(arguments):
            arguments["extra_headers"] = {"anthropic-beta": _thinking.BINDING_BETA}
        return arguments

    def history(self) -> Iterator[Json]:
        after = 0
        while True:
            page = self._request("GET", "/history", format=self.format, after=after, limit=500)
            for key in page.keys() & {"system", "instructions"}:
                yield {"role": "system", "content": page[key]}
            yield from page["input" if "input" in page else "messages"]
            if not page["next"]:
                return
            after += 500

    def pin(self, *message_ids: int, part_ids: Iterable[int] = ()) -> None:
        self._set_state("PINNED", message_ids, part_ids)

    def prune(self, *message_ids: int, part_ids: Iterable[int] = ()) -> None:
        self._set_state("PRUNED", message_ids, part_ids)

    def release(self, *message_ids: int, part_ids: Iterable[int] = ()) -> None:
        self._set_state("AUTO", message_ids, part_ids)

    def search(self, words: str, top_k: int = 4) -> list[Hit]:
        found = self._client._request("GET", "/search", q=words, session=self.id, top_k=top_k)
        return [Hit(hit["message_id"], hit["part_id"], hit["snippet"]) for hit in found["results"]]

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str = "{}") -> str:
        """Run a model's call to one of `get_tools()`. A bad call returns its error as the text."""
        result = self._request("POST", "/tools", {"name": name, "arguments": arguments})
        return str(result["content"])

    def summarize(self, timeout: float = 600) -> str | None:
        """Summarize all that the collector need not keep, wait, and return the summary."""
        job, deadline = self._request("POST", "/summarize", {}), time.monotonic() + timeout
        while job["status"] in ("queued", "running"):
            if time.monotonic() > deadline:
                raise Error(f"the summary is still {job['status']} after {timeout:g} seconds")
            time.sleep(0.2)
            job = self._request("GET", f"/jobs/{job['id']}")
        if job["status"] != "done":
            raise Error(f"no summary was made: {job['error'] or job['status']}")
        return self.get_current_summary()

    def info(self) -> Info:
        fields = self._request("GET", "")
        return Info(**{name: fields[name] for name in Info.__slots__})

    def should_compress_context(
        self, message_limit: int | None = 40, token_limit: int | None = None
    ) -> bool:
        """Whether the messages since the last summary, or the payload's tokens, are too many."""
        info = self.info()
        sizes = ((info.messages_since_summary, message_limit), (info.tokens, token_limit))
        return any(limit is not None and size > limit for size, limit in sizes)

    def get_current_summary(self) -> str | None:
        summary = self._request("GET", "/summary")["summary"]
        return str(summary["text"]) if summary else None

    def set_summary(self, text: str) -> None:
        self._request("PUT", "/summary", {"text": text})

    def reset(self) -> None:
        """Clears the summary and the counters. The history stays."""
        self._request("DELETE", "/summary")

    def get_tools(self) -> list[Json]:
        return self._client.get_tools(self.format)

    def get_system_instructions(self) -> str:
        return str(self._request("GET", "/instructions")["text"])

    def _set_state(self, state: str, message_ids: Iterable[int], part_ids: Iterable[int]) -> None:
        body = {"state": state, "message_ids": [*message_ids], "part_ids": [*part_ids]}
        self._request("POST", "/state", body, repeatable=True)

    def _request(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        return self._client._request(
            method, f"/sessions/{quote(self.id, safe='')}{path}", body, **options
        )


def _to_json(value: Any) -> Any:
    """Serialize the SDKs' message objects, which are pydantic models."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    raise TypeError(f"{type(value).__name__} can't be sent as JSON")
