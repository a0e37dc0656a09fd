"""Run a summary job, batch by batch. No model is called inside a transaction."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import tee

from django.db import Error
from django.db.models import Max

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.roots import find_roots
from ctxgc.engine.summaries import max_summary_tokens
from ctxgc.engine.triggers import Trigger
from ctxgc.errors import NotFound
from ctxgc.jobs.attempts import run_attempt
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.jobs.leases import LeaseLost, claim_next, if_leased, renew_lease
from ctxgc.llm.client import Completion
from ctxgc.llm.failures import CallCancelled, ModelFailure, RequestTooLarge
from ctxgc.models import Job, Session
from ctxgc.outages import outage_cause
from ctxgc.sessions.lookups import get_session, session_not_found
from ctxgc.sessions.payload import next_payload
from ctxgc.summaries import compression, jobs
from ctxgc.summaries.calls import call_model
from ctxgc.summaries.chunks import Chunk, split_into_chunks
from ctxgc.summaries.commit import commit_batch
from ctxgc.summaries.endpoints import endpoint_for, target_for
from ctxgc.summaries.queries import (
    memory_spans,
    parts_to_summarize,
    pending_spans,
    waiting_memories,
)
from ctxgc.summaries.steps import (
    SummaryStep,
    flushes_remainder,
    max_chunk_tokens,
    next_step,
    steps_left,
)
from ctxgc.summaries.summarizers import ExtractiveSummarizer, ModelSummarizer, Summarizer
from ctxgc.threads import long_work

Report = Callable[[str], None]
# Give up after this many consecutive batches were discarded because their sources changed.
MAX_DISCARDS = 5
LONG_JOB_PARTS = 2_000
# Scales the delays between retries when someone is waiting at a terminal.
INTERACTIVE_PACE = 0.02


def run_job(job_id: int, report: Report = lambda _: None, pace: float = 1.0) -> None:
    """Does nothing unless the job can be claimed, so a duplicate broker message is harmless."""
    if (job := claim_next(Job, pk=job_id)) is None:
        return

    def work(stop: threading.Event) -> None:
        try:
            with long_work(job.last_part - job.first_part > LONG_JOB_PARTS):
                _run_by_kind(job, report, stop)
        except Exception as error:
            # Committing a batch resets the attempts, so read them again.
            with suppress(Error, Job.DoesNotExist):
                job.refresh_from_db(fields=["attempts"])
            if cause := outage_cause(error):  # counts as an attempt: a call may have been billed
                raise ModelFailure(cause) from None
            raise

    def end(cause: str) -> None:
        if cause:
            jobs.fail(job, cause)

    with suppress(LeaseLost, NotFound):  # it was cancelled, or purged with its session
        run_attempt(job, work, end, requeue=partial(jobs.retry_later, job, pace))


def _run_by_kind(job: Job, report: Report, stop: threading.Event) -> None:
    if jobs.cancel_if_disallowed(job):
        return
    if job.kind == Job.Kind.COMPRESSION:
        compression.run_compression_turn(job, stop)
        return
    _summarize_batches(job, report, stop)
    while not jobs.finish(job):
        job.refresh_from_db(fields=["trigger", "first_part", "last_part", "requests"])
        _summarize_batches(job, report, stop)


def run_and_wait(job: Job, report: Report = lambda _: None, seconds: float = math.inf) -> Job:
    """Wait up to `seconds` for the job to end.

    With no time limit, or no worker running, do the work in this process unless a worker has
    already claimed it.
    """
    reported, deadline = "", time.monotonic() + seconds
    run_here = seconds == math.inf or not worker_is_up()
    while job.active and time.monotonic() < deadline:
        if run_here:
            run_job(job.id, report, INTERACTIVE_PACE)
        try:
            job.refresh_from_db()
        except Job.DoesNotExist:  # it was purged with its session
            raise session_not_found(job.session_id) from None
        if job.active:
            status = f"Trying again: {job.error}" if job.error else job.progress
            if status != reported:
                report(reported := status)
            time.sleep(0.2)
    return job


def _summarize_batches(job: Job, report: Report, stop: threading.Event) -> None:
    heap = next_payload(job.session_id).heap
    policy, roots, flush = (
        heap.policy,
        find_roots(heap).all,
        flushes_remainder(Trigger(job.trigger)),
    )
    extractive = ExtractiveSummarizer(heap.meter, policy, max_summary_tokens(heap))
    configured = cache(lambda: _model_summarizer(job, heap, stop) or extractive)

    def chunks(session: Session, room: int) -> Iterator[Chunk]:
        spans = pending_spans(parts_to_summarize(session, job), roots)
        size = max_chunk_tokens(policy, room)
        return split_into_chunks(spans, summarizer.meter, size, policy.max_messages_between_chunks)

    discards, counted = 0, False
    while discards < MAX_DISCARDS:
        if stop.is_set():
            raise CallCancelled
        renew_lease(job)
        session = get_session(job.session_id)
        # Checked before each batch, since observe mode may be switched while the job runs.
        summarizer = configured() if jobs.may_call_model(session, job) else extractive
        previous = session.summary
        text = previous.text if previous else ""
        room, memories = summarizer.room(text), waiting_memories(session)
        to_take, to_count = tee(chunks(session, room))
        if (step := next_step(to_take, memories, policy, room, flush=flush)) is None:
            return
        del to_take  # or all that is counted would stay in memory
        if isinstance(step, SummaryStep) and step.memories:
            step = replace(step, memory_spans=tuple(memory_spans(session, step.memories)))
        job.refresh_from_db(fields=["batches_done"])
        if not counted:
            sizes = [chunk.tokens for chunk in to_count if chunk.full or flush]
            remaining = steps_left(sizes, len(memories), policy, room, flush=flush)
            job.batches = job.batches_done + remaining
            if_leased(job).update(batches=job.batches)
        counted = True
        report(job.progress)
        last_call_id = job.calls.aggregate(last=Max("id"))["last"] or 0
        try:
            written = summarizer.write(text, step)
        except RequestTooLarge:
            counted = False
            continue
        usage = jobs.usage_of(job.calls.filter(id__gt=last_call_id))
        committed = commit_batch(job, previous, step, written, summarizer, usage)
        discards = 0 if committed else discards + 1
    raise ModelFailure("the material kept changing while it was being summarized")


def _model_summarizer(job: Job, heap: Heap, stop: threading.Event) -> Summarizer | None:
    if (endpoint := endpoint_for(heap.policy)) is None:
        return None
    target = target_for(endpoint, heap.policy)

    def call(messages: list[dict[str, str]], reply_tokens: int) -> Completion:
        renew_lease(job)  # a cancelled job pays for no more calls
        return call_model(endpoint, target, job, messages, reply_tokens, stop)

    return ModelSummarizer(target, endpoint.window, heap.policy, max_summary_tokens(heap), call)
