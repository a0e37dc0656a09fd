"""The Agent Trajectory Interchange Format: steps, each with its calls and what they returned."""

from typing import Any

from ctxgc.engine.values import Role
from ctxgc.errors import BadInput
from ctxgc.formats.readers.contents import convert_content, convert_tool_output, function_tool
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import (
    as_list,
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_list,
    get_str,
    get_text,
    number_records,
    without_keys,
)
from ctxgc.formats.values import Json

NAME = "ATIF"
SHARED_OUTPUT = "[This step's calls have one output, which is given for the last of them.]"
NOT_RECORDED = "[The trajectory has no result for this call.]"
MAX_SUBAGENT_DEPTH = 20


def detect(body: Json) -> bool:
    return get_str(body, "schema_version").upper().startswith("ATIF") and "steps" in body


def read(body: Json, parent_id: str = "", number: int = 0, depth: int = 0) -> Draft:
    if depth > MAX_SUBAGENT_DEPTH:
        raise BadInput(f"sub-agents are nested more than {MAX_SUBAGENT_DEPTH} deep")
    draft, agent = Draft(NAME), get_dict(body, "agent")
    steps = number_records(get_list(body, "steps"), "step")
    answered = {
        get_str(result, "source_call_id")
        for step in steps
        for result in as_list(dig(step.value, "observation", "results"))
    }
    model = get_str(agent, "model_name")
    for step in steps:
        with draft.reading(step):
            _read_step(as_object(step.value, "a step"), draft, answered, last=step is steps[-1])
        draft.close()
        model = get_str(step.value, "model_name") or model
    tools = []
    with draft.skipping_errors("agent"):
        tools = [
            tool if "function" in tool else function_tool(tool, tool.get("parameters"))
            for tool in get_dicts(agent, "tool_definitions")
        ]
    # The agents of one run may share its session_id.
    own = get_str(body, "trajectory_id") or str(number or "")
    id = "/".join(filter(None, (parent_id or get_str(body, "session_id"), own)))
    draft.describe(
        without_keys(body, "steps", "subagent_trajectories"),
        tools,
        id=id,
        parent_id=parent_id,
        title=draft.opening(),
        model=model,
    )
    for place, child in enumerate(get_list(body, "subagent_trajectories"), 1):
        with draft.skipping_errors(f"sub-agent {place}"):
            draft.subagents.append(read(as_object(child, "a trajectory"), id, place, depth + 1))
    return draft


def _read_step(step: Json, draft: Draft, answered: set[str], *, last: bool) -> None:
    source, blocks = get_str(step, "source").lower(), convert_content(step.get("message"), draft)
    results = get_dicts(get_dict(step, "observation"), "results")
    if dig(step, "extra", "context_management") and source == "system" and draft.messages:
        summaries = [block for r in results for block in convert_content(r.get("content"), draft)]
        draft.compacted("\n\n".join(block.get("text", "") for block in summaries or blocks))
        return
    ids = []
    if source in ("agent", "assistant"):
        draft.think(get_text(step, "reasoning_content"))
        draft.write(blocks)
        for call in get_dicts(step, "tool_calls"):
            tool, id = get_str(call, "function_name"), get_str(call, "tool_call_id")
            ids.append(draft.call(tool, call.get("arguments"), id))
    elif source not in ("user", "system"):
        raise BadInput(f"unknown source {source[:40]!r}; expected system, user or agent")
    elif blocks or not results:
        draft.add_message(Role(source), blocks)
    waiting = [id for id in ids if id not in answered]
    for content in _read_results(results, waiting, draft, last=last):
        draft.origin.sources = [step]  # so that purging the output finds the other copy
        draft.add_output(convert_content(content, draft), NAME)


def _read_results(
    results: list[Json], waiting: list[str], draft: Draft, *, last: bool
) -> list[Any]:
    """Results that name no call go to the calls that no result names. Returns those left over."""
    unnamed = []
    for result in results:
        if id := get_str(result, "source_call_id"):
            draft.answer(_output(result.get("content"), draft), id)
        elif result.get("content"):
            unnamed.append(result["content"])
    if len(unnamed) == 1:
        unnamed[:0] = [SHARED_OUTPUT] * (len(waiting) - 1)
    for id in waiting:
        if unnamed or not last:
            draft.answer(_output(unnamed.pop(0), draft) if unnamed else NOT_RECORDED, id)
    return unnamed


def _output(content: Any, draft: Draft) -> str | list[Json]:
    """An image is only a path here, which would make the whole output look like JSON."""
    images = any(dig(block, "type") == "image" for block in as_list(content))
    return convert_tool_output(convert_content(content, draft) if images else content)
