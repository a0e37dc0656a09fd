"""A client that resends its history through the proxy, in this process."""

import json

from starlette.datastructures import Headers

from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.dialects.response_items import group_items
from ctxgc.models import Session
from ctxgc.proxy import requests
from tests.build import assistant, call, filler, result, strings, system, user
from tests.items import as_items, as_messages
from tests.providers import check_anthropic, check_openai, check_responses

TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": {}}}]


def prepare(token, dialect, headers, body):
    """Also returns the request that goes out. Both bodies have `messages`, in any dialect."""
    if dialect is Dialect.RESPONSES:
        body = {**body, "input": as_items(body["messages"])}
        body["tools"] = [{"type": "function", **t["function"]} for t in body.get("tools", ())]
        del body["messages"]
    forward = requests.prepare(token, dialect, headers, json.dumps(body).encode())
    sent = json.loads(forward.content)
    if dialect is Dialect.RESPONSES:
        check_responses(sent)
        return forward, {"messages": as_messages(sent.pop("input")), **sent}
    (check_openai if dialect is Dialect.OPENAI else check_anthropic)(sent)
    return forward, sent


def record(forward, reply):
    if reply and forward.exchange.dialect == Dialect.RESPONSES:
        (reply,) = group_items(as_items([reply]))
    requests.record(forward, reply and Reply(reply))


class Agent:
    """Every text that it or its model writes starts with a mark of its own, such as `M7x`."""

    def __init__(self, token, *, dialect=Dialect.OPENAI, marks=0, words=60, **headers):
        self.token, self.dialect, self.marks, self.words = token, dialect, marks, words
        self.headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        self.system, self.tools = "Be careful.", TOOLS
        self.fields = {}  # more of the request, such as its model
        self.messages = [user(self.text(8))]

    def text(self, words=None):
        self.marks += 1
        return f"M{self.marks}x {filler(words or self.words, self.marks)}"

    def call(self, name="read_file"):
        """A reply with a call, and its result."""
        said, id = self.text(10), f"call_{self.marks:020}"
        path, output = f"src/file_{self.marks}.py", self.text(4 * self.words)
        if self.dialect is not Dialect.ANTHROPIC:
            return assistant(said, call(id, name, path=path)), result(id, output)
        use = {"type": "tool_use", "id": id, "name": name, "input": {"path": path}}
        answer = {"type": "tool_result", "tool_use_id": id, "content": output}
        return assistant([{"type": "text", "text": said}, use]), user([answer])

    def chat(self):
        return assistant(self.text()), user(self.text(12))

    def prepare(self, messages=None, **headers):
        messages = self.messages if messages is None else messages
        body = {"model": "gpt-4o", "messages": [system(self.system), *messages]}
        body |= {"tools": self.tools} if self.tools else {}
        if self.dialect is Dialect.ANTHROPIC:
            body = {"model": "m", "system": self.system, "messages": [*messages]}
        body |= self.fields
        headers = Headers(self.headers | {k.replace("_", "-"): v for k, v in headers.items()})
        forward, self.sent = prepare(self.token, self.dialect, headers, body)
        self.body = body
        return forward

    def answer(self, forward, reply):
        record(forward, reply)
        assert not forward.exchange.fault
        self.session = Session.objects.filter(id=forward.exchange.session_id).first()
        return self.session

    def ask(self, reply, messages=None, **headers):
        return self.answer(self.prepare(messages, **headers), reply)

    def step(self, exchange=None, messages=None):
        """One request. Its reply, and what follows that, join the history."""
        exchange = exchange or self.call()
        self.ask(exchange[0], messages)
        self.messages += exchange
        return exchange

    def work(self, steps):
        return [self.step() for _ in range(steps)]

    @property
    def sent_text(self):
        return "\n".join(strings(self.sent))

    def part(self, message):
        """The stored part that has this message's first mark."""
        return self.session.parts.filter(text__startswith=mark(message)).latest("number")


def mark(message):
    return next(text.split()[0] for text in strings(message) if text.startswith("M"))
