"""Short ways to write histories, and to read what became of them."""

import json
import random
import re

from django.utils import timezone

from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.models import Part
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import append
from ctxgc.sessions.payload import next_payload
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.work import run_job

OPERATOR = Actor("dana")

_WORDS = re.findall(
    r"\w+",
    "amber bridge candle delta engine forest garden harbor island jungle kettle ladder meadow "
    "needle orchard pepper quarry river saddle timber valley window yellow anchor basket copper",
)


def filler(words, seed=0):
    """Text of about as many tokens as words, which repeats no other seed's."""
    chosen = random.Random(seed).choices(_WORDS, k=words)
    return "\n".join(" ".join(chosen[i : i + 12]) for i in range(0, words, 12))


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content=None, *calls):
    return {"role": "assistant", "content": content, **({"tool_calls": [*calls]} if calls else {})}


def call(id, name="read_file", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": id, "type": "function", "function": function}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def rounds(count, words=200, start=0):
    """Tool rounds: an assistant's call, then its result."""
    return [
        message
        for n in range(start, start + count)
        for message in (
            assistant(f"Reading file {n}.", call(f"c{n}", path=f"src/module_{n}.py")),
            result(f"c{n}", f"def handler_{n}():\n{filler(words, n)}"),
        )
    ]


def chat(count, words=100, start=0):
    """Exchanges with no tools: the assistant, then the user."""
    return [
        message
        for n in range(start, start + count)
        for message in (assistant(filler(words, 2 * n)), user(filler(words, 2 * n + 1)))
    ]


def add(session, *messages, dialect=Dialect.OPENAI):
    ids = append(session.id, read_messages(list(messages), dialect))
    session.refresh_from_db()
    return ids


def body(session, dialect=Dialect.OPENAI):
    return next_payload(session.id).render(dialect)


def sent(session, dialect=Dialect.OPENAI):
    return body(session, dialect)["messages"]


def sent_text(session):
    """All the strings of the next payload."""
    return "\n".join(strings(sent(session)))


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def part(session, number):
    return Part.objects.get(session=session, number=number)


def fates(session):
    parts = Part.objects.filter(session=session).order_by("number")
    return dict(parts.values_list("number", "fate"))


def work(session):
    """Does what a worker would do next for the session, without waiting for a retry's time."""
    job = active_job(session)
    session.jobs.update(not_before=timezone.now())
    run_job(job.id)
    session.refresh_from_db()
    return session.jobs.filter(id=job.id).first()


def summarize(session, **options):
    request_summary(session.id, OPERATOR, **options)
    return work(session)
