from tests.formats.readers.reading import one, outline, payloads


def export(*messages):
    return {"info": {"id": "s2", "title": "Lint", "parentID": "s1"}, "messages": list(messages)}


def message(role, *parts, **info):
    return {"info": {"role": role, "time": {"created": 1767323045000}, **info}, "parts": [*parts]}


def text(text, **fields):
    return {"type": "text", "text": text, **fields}


def tool(id, **state):
    return {"type": "tool", "tool": "bash", "callID": id, "state": {"input": {}, **state}}


def test_a_tools_part_gives_its_call_and_its_result(new_session):
    parts = [{"type": "step-start"}, {"type": "reasoning", "text": "Run."}]
    parts += [tool("a", output="ok"), tool("b", error="failed"), {"type": "step-finish"}]
    conversation = one(
        export(message("user", text("Go.")), message("assistant", *parts, modelID="m"))
    )
    assert outline(conversation) == [
        *("user: Go.", "assistant: (Run.) | bash{} | bash{}"),
        *("tool: =ok", "tool: =failed"),
    ]
    assert (conversation.title, conversation.parent_id, conversation.model) == ("Lint", "s1", "m")
    assert conversation.time.isoformat() == "2026-01-02T03:04:05+00:00"
    payloads(new_session, conversation)


def test_a_running_tool_has_no_result():
    assert outline(one(export(message("assistant", tool("a", status="running"))))) == [
        "assistant: bash{}"
    ]


def test_a_summary_is_an_event_and_injected_text_is_marked():
    conversation = one(
        export(
            message("user", text("Go.")),
            message("user", {"type": "compaction"}),
            message("assistant", text("So far."), summary=True),
            message("user", text("Continue.", synthetic=True)),
        )
    )
    assert [r.message.author for r in conversation.messages] == ["", "opencode"]
    assert [(event.after, event.text[-7:]) for event in conversation.events] == [(1, "So far.")]
