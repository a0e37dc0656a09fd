from tests.formats.readers.reading import one, outline, payloads
from tests.formats.readers.test_responses import ITEMS


def line(kind, **payload):
    return {"timestamp": "2026-01-02T03:04:05Z", "type": kind, "payload": payload}


def said(role, text):
    return line(
        "response_item", type="message", role=role, content=[{"type": "input_text", "text": text}]
    )


META = line("session_meta", id="t1", base_instructions={"text": "You code."})
TURN = [
    said("user", "<environment_context>here</environment_context>"),
    said("user", "Build it."),
    line("event_msg", type="user_message", message="Build it."),
    line("turn_context", model="gpt-5-codex"),
    said("assistant", "Built."),
]


def test_the_lines_for_the_interface_are_not_read_twice(new_session):
    conversation = one(META, said("developer", "No network."), *TURN)
    assert [(r.message.role, r.message.author) for r in conversation.messages] == [
        *[("system", ""), ("developer", "")],
        *[("user", "Codex"), ("user", ""), ("assistant", "")],
    ]
    assert (conversation.id, conversation.title) == ("t1", "Build it.")
    assert conversation.model == "gpt-5-codex"
    payloads(new_session, conversation)


def test_a_forked_sub_agent_goes_by_its_first_header():
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "t1"}}}
    conversation = one(line("session_meta", id="t2", source=source), META, *TURN)
    assert (conversation.id, conversation.parent_id) == ("t2", "t1")


def test_a_compaction_is_an_event_and_its_replacement_is_not_repeated():
    compacted = line("compacted", message="Built.", replacement_history=[TURN[1]["payload"]])
    conversation = one(META, *TURN, compacted)
    assert (len(conversation.messages), conversation.events[0].after) == (4, 4)
    assert conversation.events[0].text.endswith("\n\nBuilt.")
    assert outline(one(META, compacted)) == ["system: You code.", "user: Build it."]


def test_a_turn_that_was_rolled_back_is_left_out():
    undone = [said("user", "Break it."), said("assistant", "Broken.")]
    undo = line("event_msg", type="thread_rolled_back", num_turns=1)
    assert outline(one(META, *TURN, *undone, undo)) == outline(one(META, *TURN))


def test_a_reply_is_settled_once_its_turn_is_complete():
    done = line("event_msg", type="task_complete")
    assert (one(META, *TURN).settled, one(META, *TURN, done).settled) == (3, 4)


def test_early_files_have_bare_items():
    header = {"id": "t0", "timestamp": "2025-08-01T00:00:00Z", "instructions": None}
    conversation = one(header, {"record_type": "state"}, *ITEMS)
    assert (conversation.format, conversation.id) == ("Codex", "t0")
    assert outline(conversation) == outline(one(*ITEMS))
