"""The sessions that are made through the real actions: some to be copied, and the long one."""

from itertools import islice

from django.db import transaction

from benchmarks.scale.conversations import MARK, TOOLS, WORDS, Agent
from benchmarks.scale.sizes import LONG, LONG_MESSAGES, ORIGINALS, session_id
from ctxgc.accounts.tokens import create_token
from ctxgc.accounts.users import get_or_create_admin
from ctxgc.engine.values import Dialect, Role, State
from ctxgc.formats.messages import read_messages
from ctxgc.lab.comparison import Comparison
from ctxgc.lab.experiments import queue_experiment
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Exchange, Session, Token
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import append
from ctxgc.sessions.bulk_sql import larger_sqlite_cache
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.setup import Setup, create_session
from ctxgc.sessions.state import set_state
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.work import run_job

OPERATOR = Actor("admin")
POLICIES = ("tracing",) * 6 + ("threshold", "rolling")
TAGS = ("billing", "support", "coding", "nightly", "staging")
_DECLARED = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in TOOLS]


def seed() -> None:
    token, _ = create_token(get_or_create_admin(), "fleet", Token.Role.AGENT)
    for n in range(ORIGINALS):
        title = f"Fix the {WORDS[40 + n]} {WORDS[70 + n]} in {MARK}"
        budget = (6_000, 8_000, 16_000)[n % 3]
        setup = Setup(title, POLICIES[n % 8], None, budget, "gpt-4o", _DECLARED)
        session = create_session(token, setup, id=session_id(n, 0), tags=[TAGS[n % 5]])
        _play(session, Agent(n), [3] * (11 + 5 * n // 3), proxied=n % 3 == 0)
    setup = Setup("The long session", None, None, 32_000, "gpt-4o", _DECLARED)
    # Its end arrives as an agent sends it. The rest comes in larger pieces, to be built sooner.
    pieces = [125] * (LONG_MESSAGES // 250 - 2) + [3] * 83
    _play(create_session(token, setup, id=LONG), Agent(ORIGINALS), pieces, proxied=True)
    asked = Comparison({"tracing": {}}, [3_000])
    queue_experiment(get_or_create_admin(), asked, [session_id(ORIGINALS - 1, 0)])
    run_next_experiment()
    Session.objects.update(review_at=None)  # as the sweep of idle sessions leaves them


def _play(session: Session, agent: Agent, pieces: list[int], *, proxied: bool) -> None:
    """Appends so many turns at a time. Half way, an operator pins one message and prunes one."""
    id, turns = session.id, agent.turns()
    append(id, read_messages(agent.opening(), Dialect.OPENAI))
    for n, size in enumerate(pieces):
        with larger_sqlite_cache(), transaction.atomic():
            messages = [message for turn in islice(turns, size) for message in turn]
            ids = append(id, read_messages(messages, Dialect.OPENAI))
            if n == len(pieces) // 2:
                set_state(id, State.PINNED, OPERATOR, message_ids=ids[-1:], note="Keep this")
                set_state(id, State.PRUNED, OPERATOR, message_ids=ids[-3:-2])
        if job := active_job(session):
            run_job(job.id)
    if proxied:
        session = get_session(id)
        sizes = dict.fromkeys(("payload_tokens", "input_tokens"), session.payload_tokens)
        same = {"token": session.token, "session": session, "status": 200, **sizes}
        replies = session.messages.filter(role=Role.ASSISTANT).values_list("number", "time")
        Exchange.objects.bulk_create(
            Exchange(time=time, messages=number - 1, dialect="openai", model="gpt-4o", **same)
            for number, time in replies
        )
