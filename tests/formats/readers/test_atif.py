from ctxgc.formats.readers.atif import NOT_RECORDED, SHARED_OUTPUT
from tests.formats.readers.reading import conversations, faults, one, outline, payloads

ASKED = {"source": "user", "message": "Fix it."}


def trajectory(*steps, **fields):
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": list(steps), **fields}


def acted(ids, *results, message=""):
    calls = [{"tool_call_id": id, "function_name": "sh", "arguments": {}} for id in ids]
    observation = {"results": list(results)}
    return {"source": "agent", "message": message, "tool_calls": calls, "observation": observation}


def test_every_call_gets_the_result_that_the_step_has_for_it(new_session):
    conversation = one(
        trajectory(
            ASKED,
            acted("ab", {"content": "one"}, {"source_call_id": "a", "content": "two"}),
            acted("cd", {"content": "screen"}),
            acted("e"),
            acted("", {"content": "Not valid JSON."}, message="{"),
        )
    )
    assert outline(conversation)[1:] == [
        *("assistant: sh{} | sh{}", "tool: =two", "tool: =one"),
        *("assistant: sh{} | sh{}", f"tool: ={SHARED_OUTPUT}", "tool: =screen"),
        *("assistant: sh{}", f"tool: ={NOT_RECORDED}"),
        *("assistant: {", "user: <environment_output>\nNot valid JSON.\n</environment_output>"),
    ]
    payloads(new_session, conversation)


def test_sub_agents_that_share_the_runs_id_are_separate_children():
    parent, *children = conversations(
        trajectory(ASKED, subagent_trajectories=[trajectory(ASKED), trajectory(ASKED)])
    )
    assert [child.parent_id for child in children] == [parent.id] * 2
    assert len({each.id for each in (parent, *children)}) == 3


def test_a_compaction_is_an_event_and_a_damaged_step_is_named():
    compaction = {
        "source": "system",
        "observation": {"results": [{"content": "Asked."}]},
        "extra": {"context_management": {"type": "compaction"}},
    }
    body = trajectory(ASKED, compaction, {"source": "oracle"})
    assert "Asked." in conversations(body)[0].events[0].text
    assert faults(body) == [
        ("line 1, step 3", "unknown source 'oracle'; expected system, user or agent")
    ]
