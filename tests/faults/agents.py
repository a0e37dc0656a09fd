"""Agents that work through a fault, and remember what they were told had been stored."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from ctxgc.ops.doctor.data import check_sessions, check_storage
from tests.build import assistant, call, filler, result, strings, user
from tests.processes import eventually
from tests.providers import check_openai, openai_tokens
from tests.upstream import openai_says

BUDGET = 3_000
PROXY = "/proxy/openai/v1/chat/completions"


class Ledger:
    """What a session's writers have had acknowledged."""

    def __init__(self):
        self.messages, self.pins = [], []

    def check(self, history):
        assert sorted(self.messages, key=lambda pair: pair[0]) == list(enumerate(history, 1))


class Writer:
    """Each turn appends a call with its result, and reads the payload. The second pins one."""

    def __init__(self, name, session, ledger):
        self.name, self.session, self.ledger = name, session, ledger
        self.ids, self.results = [], []

    def append(self, *messages):
        ids = self.session.append(*messages)
        self.ledger.messages += zip(ids, messages, strict=True)
        assert ids[0] > max(self.ids, default=0)
        self.ids += ids
        return ids

    def turn(self):
        id = f"{self.name}-{len(self.results)}"
        text = f"Result {id}: {filler(150 if self.results else 30, id)}"
        _, stored = self.append(assistant(None, call(id)), result(id, text))
        self.results.append((stored, text))
        if len(self.results) == 2:  # by when the first may have been collected
            self.session.pin(self.results[0][0])
            self.ledger.pins.append(self.results[0][1])
        self.read()

    def read(self):
        pins = list(self.ledger.pins)
        payload = self.session.context()
        check_openai(payload)
        assert set(pins) <= set(strings(payload))
        assert openai_tokens(payload) <= BUDGET


def echo(request):
    """An upstream whose reply follows from the request, so that a retry gets the same."""
    return openai_says(assistant(f"Reply to {request['messages'][-1]['content']}"))(request)


class Proxied:
    """Sends its whole history, and tries again as the providers' SDKs do."""

    def __init__(self, name, http):
        self.name, self.http, self.history = name, http, []

    def turn(self, text=None):
        self.history.append(user(text or f"{self.name} {len(self.history)}"))
        response = eventually(self._ask, 120)
        assert response.status_code == 200, response.text
        self.history.append(assistant(response.json()["choices"][0]["message"]["content"]))

    def _ask(self):
        try:
            response = self.http.post(PROXY, json={"model": "m", "messages": self.history})
        except httpx2.TransportError:
            return None
        return response if response.status_code != 503 else None


class Fleet:
    """Writers that share one session, and agents behind the proxy that have one each."""

    def __init__(self, client, http, writers, proxied=0):
        self.client, self.http, self.ledger = client, http, Ledger()
        self.session = client.create_session("Shared", budget=BUDGET)
        self.writers = [Writer(f"w{n}", self.session, self.ledger) for n in range(writers)]
        self.proxied = [Proxied(f"p{n}", http) for n in range(proxied)]
        self.writer = Writer("own", self.session, self.ledger)  # for the test's own thread
        self.writer.append(user("Read the files."))

    @contextmanager
    def working(self, least=2):
        """Each has had a turn when the block begins, and begins one more after it has ended."""
        agents, over, begun = [*self.writers, *self.proxied], threading.Event(), set()

        def work(agent):
            for turns in itertools.count(1):
                last = over.is_set() and turns >= least
                agent.turn()
                begun.add(agent)
                if last:
                    return
                if turns >= least:
                    over.wait(0.3)  # or a process that is starting gets little of the processor

        with ThreadPoolExecutor(len(agents)) as threads:
            running = [threads.submit(work, agent) for agent in agents]
            try:
                eventually(lambda: len(begun) == len(agents) or any(r.done() for r in running), 120)
                yield
            finally:
                over.set()
        for each in running:
            each.result()

    def check(self):
        """Nothing that was acknowledged is lost, doubled or out of order, and nothing branched."""
        self.ledger.check(self.session.history())
        self.writer.read()
        listed = self.http.get("/api/v1/sessions").json()["sessions"]
        others = [self.client.session(s["id"]) for s in listed if s["id"] != self.session.id]
        stored = [[(m["role"], m["content"]) for m in other.history()] for other in others]
        sent = [[(m["role"], m["content"]) for m in agent.history] for agent in self.proxied]
        assert sorted(stored) == sorted(sent)


def check_data():
    """The doctor finds nothing wrong with the test's own database."""
    assert [f for f in (*check_storage(), *check_sessions()) if f.level != "ok"] == []
