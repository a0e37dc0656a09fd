"""An OpenAI-compatible provider on loopback, which records its requests and follows a script."""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ctxgc.engine.tokens import TokenMeter

SECTIONS = "## Goal\n{}\n## Rules and preferences\nNone\n## Decisions\nNone\n## Done\nRead files."


def reply(content, finish_reason="stop", prompt_tokens=None, **message):
    """With no `prompt_tokens`, the provider fills in the size of the request that it answers."""
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 100}
    return 200, {"choices": [choice], "usage": usage}


def prompt_size(request):
    return sum(
        TokenMeter().count(str(message.get("content"))) + 4 for message in request["messages"]
    )


def error(status, message, **headers):
    return status, {"error": {"message": message}}, headers


HANG_UP = None


class Provider(ThreadingHTTPServer):
    """Each answer is the next of `script`, or `default`: a value, or a function of the request.

    Requests for the person's rules are kept apart, in `rule_requests`, and answered by `rules`.
    """

    daemon_threads = True
    request_queue_size = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.paths, self.script = [], [], [], []
        self.default = lambda _: reply(SECTIONS.format(f"Reply {len(self.requests)}."))
        self.rule_requests, self.rules = [], reply("NONE")
        self.released, self.abandoned = threading.Event(), threading.Event()

    def hold(self, request):
        """A step that answers only once `released` is set."""
        self.released.wait(60)
        return self.default(request)

    @property
    def prompts(self):
        return ["\n".join(m["content"] for m in request["messages"]) for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(content) if content.startswith(b"{") else {"content": content}
        if "<rules_so_far>" in str(request.get("messages")):
            provider.rule_requests.append(request)
            step = provider.rules
        else:
            provider.requests.append(request)
            provider.headers.append(self.headers)
            provider.paths.append(self.path)
            step = provider.script.pop(0) if provider.script else provider.default
        if (answer := step(request) if callable(step) else step) is HANG_UP:
            return
        status, body, headers = (*answer, {})[:3]
        if isinstance(body, dict) and (body.get("usage") or {}).get("prompt_tokens", 0) is None:
            body = body | {"usage": body["usage"] | {"prompt_tokens": prompt_size(request)}}
        if not isinstance(body, Iterator):  # which is a stream of chunks
            body = [body.encode() if isinstance(body, str) else json.dumps(body).encode()]
        try:
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for chunk in body:
                self.wfile.write(chunk)
        except OSError:
            provider.abandoned.set()

    def do_GET(self):
        """Only a scripted step answers one."""
        if self.server.script:
            self.do_POST()
        else:
            self.send_error(501)

    def log_message(self, *_):
        pass
