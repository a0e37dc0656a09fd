"""Working through a job, batch by batch. No model is called inside a transaction."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from django.db import Error
from django.db.models import Max

from ctxgc.actions.background.attempts import attempt
from ctxgc.actions.background.leases import LeaseLost, check_held, claim_next, held
from ctxgc.actions.summarizing import compression, jobs
from ctxgc.actions.summarizing.batches import commit
from ctxgc.actions.summarizing.calls import ask
from ctxgc.engine.batches import Fold, chunk_tokens, flushes, next_step, steps_left
from ctxgc.engine.chunks import Chunk, cut
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.roots import find_roots
from ctxgc.engine.summaries import summary_size
from ctxgc.engine.triggers import Trigger
from ctxgc.errors import NotFound
from ctxgc.llm.client import Completion
from ctxgc.llm.failures import Abandoned, Failure, TooLarge
from ctxgc.llm.summarizers import ByModel, Extractive, Summarizer
from ctxgc.models import Job, Session
from ctxgc.outages import outage_behind
from ctxgc.queries.endpoints import endpoint_for, target_for
from ctxgc.queries.lookups import get_session, no_session
from ctxgc.queries.payload import next_payload
from ctxgc.queries.summaries import in_scope, pending_spans, remembered_spans, waiting_memories
from ctxgc.queries.workers import worker_is_up

Report = Callable[[str], None]
# Batches in a row that may be thrown away because their material changed under them.
MOST_DISCARDS = 5
# Someone who is waiting at a terminal gets the same tries, closer together.
HURRY = 0.02


def run_job(job_id: int, report: Report = lambda _: None, pace: float = 1.0) -> None:
    """Does nothing if the job is not there for the taking, so a repeated message is harmless."""
    if (job := claim_next(Job, pk=job_id)) is None:
        return

    def work(over: threading.Event) -> None:
        try:
            _carry_out(job, report, over)
        except Exception as error:
            # Each batch that was committed gave the job its tries back.
            with suppress(Error, Job.DoesNotExist):
                job.refresh_from_db(fields=["attempts"])
            if cause := outage_behind(error):  # it counts as a try, since a call may be paid for
                raise Failure(cause) from None
            raise

    def end(cause: str) -> None:
        if cause:
            jobs.fail(job, cause)

    with suppress(LeaseLost, NotFound):  # it was cancelled, or purged with its session
        attempt(job, work, end, requeue=partial(jobs.retry_later, job, pace))


def _carry_out(job: Job, report: Report, over: threading.Event) -> None:
    if jobs.drop_if_unwanted(job):
        return
    if job.kind == Job.Kind.COMPRESSION:
        compression.take_turn(job, over)
        return
    _work(job, report, over)
    while not jobs.finish(job):
        job.refresh_from_db(fields=["trigger", "first_part", "last_part", "requests"])
        _work(job, report, over)


def run_and_wait(job: Job, report: Report = lambda _: None, seconds: float = math.inf) -> Job:
    """Waits for the job to end, for at most `seconds` if a worker is up to go on with it.

    With no limit, or no worker, it does the work here unless a worker has taken it.
    """
    said, deadline = "", time.monotonic() + seconds
    here = seconds == math.inf or not worker_is_up()
    while job.active and time.monotonic() < deadline:
        if here:
            run_job(job.id, report, HURRY)
        try:
            job.refresh_from_db()
        except Job.DoesNotExist:  # it was purged with its session
            raise no_session(job.session_id) from None
        if job.active:
            if said != (news := (job.error and f"Trying again: {job.error}") or job.progress):
                report(said := news)
            time.sleep(0.2)
    return job


def _work(job: Job, report: Report, over: threading.Event) -> None:
    heap = next_payload(job.session_id).heap
    policy, roots, flush = heap.policy, find_roots(heap).all, flushes(Trigger(job.trigger))
    free = Extractive(heap.meter, policy, summary_size(heap))
    chosen = cache(lambda: _by_model(job, heap, over) or free)

    def chunks(session: Session, room: int) -> Iterator[Chunk]:
        spans = pending_spans(in_scope(session, job), roots)
        return cut(
            spans, summarizer.meter, chunk_tokens(policy, room), policy.max_messages_between_chunks
        )

    discards, counted = 0, False
    while discards < MOST_DISCARDS:
        if over.is_set():
            raise Abandoned
        check_held(job)
        session = get_session(job.session_id)
        # Asked before each batch, since the mode may change while the job runs.
        summarizer = chosen() if jobs.may_call_model(session, job) else free
        previous = session.summary
        text = previous.text if previous else ""
        room, memories = summarizer.room(text), waiting_memories(session)
        if (step := next_step(chunks(session, room), memories, policy, room, flush=flush)) is None:
            return
        if isinstance(step, Fold) and step.memories:
            step = replace(step, remembered=tuple(remembered_spans(session, step.memories)))
        job.refresh_from_db(fields=["batches_done"])
        if not counted:
            sizes = [chunk.tokens for chunk in chunks(session, room) if chunk.full or flush]
            job.batches = job.batches_done + steps_left(
                sizes, len(memories), policy, room, flush=flush
            )
            held(job).update(batches=job.batches)
        counted = True
        report(job.progress)
        paid = job.calls.aggregate(last=Max("id"))["last"] or 0
        try:
            written = summarizer.write(text, step)
        except TooLarge:
            counted = False
            continue
        usage = jobs.usage_of(job.calls.filter(id__gt=paid))
        committed = commit(job, previous, step, written, summarizer, usage)
        discards = 0 if committed else discards + 1
    raise Failure("the material kept changing while it was being summarized")


def _by_model(job: Job, heap: Heap, over: threading.Event) -> Summarizer | None:
    if (endpoint := endpoint_for(heap.policy)) is None:
        return None
    target = target_for(endpoint, heap.policy)

    def call(messages: list[dict[str, str]], reply_tokens: int) -> Completion:
        check_held(job)  # a cancelled job pays for no more calls
        return ask(endpoint, target, job, messages, reply_tokens, over)

    return ByModel(target, endpoint.window, heap.policy, summary_size(heap), call)
