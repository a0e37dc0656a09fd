"""What each tool does. Results are text, because a model reads them."""

from contextlib import suppress
from dataclasses import replace

from ctxgc.engine.layout import context_metadata
from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Fate, State
from ctxgc.errors import Refused
from ctxgc.llm import tools
from ctxgc.models import Job, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.search.recall import recall, search_text
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import model_of, policy_of
from ctxgc.sessions.log import clear_log
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.payload_index import newest_pruned
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import pins_left, pins_notice, set_state
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.work import run_and_wait
from ctxgc.summaries.working_dir import saved_files, write_files

# The agent is blocked while it waits. After this long, the summary continues in the background.
SUMMARY_WAIT_SECONDS = 30
# The whole summary is in the payload already, so the tool's result quotes only its start.
SUMMARY_START_TOKENS = 100


def run_tool(tool: tools.Tool, session_id: str, agent: str) -> str:
    """Run a tool call. A model made it, so it has an agent's rights whatever the token's role."""
    actor, session = Actor(agent, ActorKind.AGENT), get_session(session_id)
    match tool:
        case tools.SetMessageState():
            set_state(session_id, State(tool.new_state), actor, message_ids=tool.message_ids)
            pins_kept = pins_notice(pins_left(session_id, State(tool.new_state), tool.message_ids))
            done = f"{pins_kept} Any others are" if pins_kept else "They are"
            return f"{done} now {tool.new_state}. {_describe_size(session_id)}"
        case tools.SetPartState():
            set_state(session_id, State(tool.new_state), actor, part_ids=tool.part_ids)
            return f"They are now {tool.new_state}. {_describe_size(session_id)}"
        case tools.CreateIndex():
            heap = next_payload(session_id).heap
            notes = replace(heap.notes, pruned=newest_pruned(session, {}))
            return context_metadata.context_index(heap.with_notes(notes))
        case tools.SetInbandMetadata(enabled=enabled):
            return _set_headers(session, enabled, actor)
        case tools.ClearLogs():
            return f"Cleared {clear_log(session_id, actor).record_count} records."
        case tools.Summarize():
            return _summarize(session, actor)
        case tools.Search():
            return search_text(session, tool.keywords, tool.top_k)
        case tools.Recall():
            return recall(session, tool.part_ids, tool.offset)
        case tools.MemoryInfo():
            return _memory_info(session_id)
    raise NotImplementedError(tool.name)


def _describe_size(session_id: str) -> str:
    context = next_payload(session_id)
    size = f"The context has {context.payload.tokens} of {context.heap.limits.budget} tokens."
    return f"{size} {Health(context.session.health).advice}".strip()


def _set_headers(session: Session, enabled: bool, actor: Actor) -> str:
    """The index takes the place of headers that are turned off, so that ids are still shown."""
    policy = policy_of(session)
    if not (enabled or policy.inband_metadata):
        ids = "The index" if policy.consolidated_index else "create_consolidated_index"
        return f"Headers were off already, and nothing changed. {ids} gives the ids."
    mode = {"inband_metadata": enabled, "consolidated_index": not enabled}
    configure(session.id, Setup(overrides=session.overrides | mode), actor)
    return f"Ids are now shown {'in headers' if enabled else 'in an index'}."


def _summarize(session: Session, actor: Actor) -> str:
    job = run_and_wait(request_summary(session.id, actor), seconds=SUMMARY_WAIT_SECONDS)
    if job.active:
        return "The summary is being made, and will replace the older messages when it is ready."
    if job.status != Job.Status.DONE:
        raise Refused(f"no summary was made, and nothing was lost: {job.error or job.status}")
    with suppress(Refused):  # the schedule tries again, and logs the cause
        write_files(session.id)
    outcome = (
        "A summary now stands for the older messages."
        if job.batches_done
        else "There was nothing new to summarize."
    )
    return f"{outcome} {_describe_size(session.id)}{_quote_summary_start(get_session(session.id))}"


def _quote_summary_start(session: Session) -> str:
    if session.summary is None:
        return ""
    text = session.summary.text
    start = model_of(session).meter.head(text, SUMMARY_START_TOKENS)
    return f"\n\nThe summary begins:\n{start}{'' if start == text else '…'}"


def _memory_info(session_id: str) -> str:
    context = next_payload(session_id)
    session, summary = context.session, context.session.summary
    removed = (f"{fate} {context.withheld(fate)}" for fate in Fate if fate is not Fate.LIVE)
    lines = [
        context_metadata.session_block(context.heap, context.payload.tokens),
        f"- History: {session.message_count} messages, {session.part_count} parts,"
        f" {session.history_tokens} tokens",
        f"- Tokens left out: {', '.join(removed)}"
        + f" (of which your client dropped {session.dropped_tokens})"
        * bool(session.dropped_tokens),
        f"- Collector runs: {session.run_count}, under the policy {session.policy.name}",
        f"- Files: {', '.join(map(str, saved_files(session_id))) or 'none'}",
        f"\n## Summary, version {summary.number}\n{summary.text}" if summary else "- Summary: none",
    ]
    return "\n".join(lines)
