import json
import os

from ctxgc.engine.knowledge import known_items
from ctxgc.formats.conversations import read_source
from ctxgc.formats.hash_chain import chain_hashes
from ctxgc.formats.values import ParsedConversation
from ctxgc.imports.watch import FileWatcher
from ctxgc.sessions.append import append
from ctxgc.sessions.heap import heap_to_collect
from tests.formats.readers.reading import conversations, faults, notes, one, outline, payloads


def line(id, parent, type, **fields):
    return {"uuid": id, "parentUuid": parent, "sessionId": "s", "type": type, **fields}


def asked(id, parent, content, **fields):
    return line(id, parent, "user", message={"role": "user", "content": content}, **fields)


def replied(id, parent, reply, block, model="claude-opus-4-5", **fields):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": reply, "model": model, "content": [block], "usage": {}}
    return line(id, parent, "assistant", message=message, **fields)


def use(id):
    return {"type": "tool_use", "id": id, "name": "Read", "input": {}}


def answered(id, parent, call):
    result = {"type": "tool_result", "tool_use_id": call, "content": call}
    return asked(id, parent, [result], toolUseResult=call)


PARALLEL = [
    {"type": "file-history-snapshot"},
    asked("1", None, "Fix it.", timestamp="2026-01-02T03:04:05Z"),
    replied("2", "1", "m1", {"type": "thinking", "thinking": "Both.", "signature": "sig"}),
    replied("3", "2", "m1", use("a")),
    answered("4", "3", "a"),
    asked("5", "4", "A skill.", isMeta=True),
    replied("6", "5", "m1", use("b")),
    replied("7", "6", "m1", use("c")),
    answered("8", "6", "b"),
    answered("9", "7", "c"),
    line("10", "9", "progress"),
    replied("11", "10", "m2", "Fixed."),
]


def test_a_replys_lines_are_merged_and_parallel_results_are_kept(new_session):
    conversation = one(*PARALLEL)
    assert outline(conversation) == [
        "user: Fix it.",
        "assistant: (Both.) | Read{} | Read{} | Read{}",
        *("user: =a", "user: =b", "user: =c"),
        "user: A skill.",
        "assistant: Fixed.",
    ]
    assert (conversation.id, conversation.model) == ("s", "claude-opus-4-5")
    assert conversation.time.isoformat() == "2026-01-02T03:04:05+00:00"
    assert [each["uuid"] for each in conversation.messages[1].source] == ["2", "3", "6", "7"]
    _, anthropic = payloads(new_session, conversation)
    assert anthropic["messages"][1]["content"][0] == PARALLEL[2]["message"]["content"][0]


def test_what_is_settled_never_changes_as_the_file_grows():
    whole = list(chain_hashes(received.message for received in one(*PARALLEL).messages))
    for length in range(2, len(PARALLEL) + 1):
        hashes = list(chain_hashes(r.message for r in one(*PARALLEL[:length]).so_far().messages))
        assert hashes == whole[: len(hashes)]
    ended = one(*PARALLEL, line("12", "11", "system", subtype="turn_duration"))
    assert len(ended.so_far().messages) == len(whole)


def test_a_watched_reply_waits_until_its_file_is_quiet(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in PARALLEL))
    watch = FileWatcher([tmp_path])

    def lengths():
        found = (each for source in watch.changed() for each in read_source(source))
        return [len(each.messages) for each in found if isinstance(each, ParsedConversation)]

    assert (lengths(), lengths()) == ([6], [])
    os.utime(path, (0, 0))
    assert (lengths(), lengths()) == ([7], [])


def test_a_prompt_that_was_taken_back_is_left_out():
    lines = [
        asked("1", None, "Go."),
        replied("2", "1", "m1", "Where?"),
        asked("3", "2", "Left."),
        replied("4", "3", "m2", "Went left."),
        asked("5", "2", "Right."),
    ]
    assert outline(one(*lines)) == ["user: Go.", "assistant: Where?", "user: Right."]
    assert notes(*lines) == ["left out messages replaced by an edit or a retry: 2"]


def test_a_lost_line_does_not_cut_off_the_history_before_it():
    assert len(one(asked("1", None, "Go."), replied("3", "2", "m", "Gone.")).messages) == 2


def test_a_compaction_is_an_event_and_the_history_before_it_is_kept():
    boundary = line("2", None, "system", subtype="compact_boundary", logicalParentUuid="1")
    after = [boundary, asked("3", "2", "So far.", isCompactSummary=True), asked("4", "3", "On.")]
    conversation = one(asked("1", None, "Go."), *after)
    assert outline(conversation) == ["user: Go.", "user: On."]
    (event,) = conversation.events
    assert (event.after, event.text) == (
        1,
        "Claude Code compacted the conversation here.\n\nSo far.",
    )
    assert outline(one(*after)) == ["user: So far.", "user: On."]


def test_what_the_tool_injected_is_marked_and_gives_no_title():
    ide = [{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}]
    lines = [
        {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"},
        asked("1", None, "<command-name>/clear</command-name>"),
        replied("2", "1", "m", "No response requested.", model="<synthetic>"),
        asked("3", "2", [*ide, {"type": "text", "text": "Tidy this."}]),
        line("4", "3", "attachment", attachment={"type": "queued_command", "prompt": "And test."}),
    ]
    conversation = one(*lines)
    assert [r.message.author for r in conversation.messages] == ["Claude Code", "", ""]
    assert conversation.title == "Tidy this."
    assert (
        one(*lines, {"type": "summary", "summary": "Tidying", "leafUuid": "3"}).title == "Tidying"
    )


def test_a_hooks_output_is_not_what_the_person_said(new_session):
    hook = {"type": "hook_success", "content": "Formatted 3 files."}
    conversation = one(
        asked("1", None, "Tidy this."),
        replied("2", "1", "m", "Tidied."),
        line("3", "2", "attachment", attachment={"type": "queued_command", "prompt": "And test."}),
        line("4", "3", "attachment", attachment=hook),
    )
    session = new_session()
    append(session.id, conversation.messages)
    session.refresh_from_db()
    said = [item.text for item in known_items(heap_to_collect(session))]
    assert said == ["Tidy this.", "And test."]


def test_a_sub_agent_is_a_child_in_its_own_file_or_its_parents():
    aside = [
        asked("a", None, "Search.", isSidechain=True, agentId="x"),
        replied("b", "a", "m", "Found.", isSidechain=True, agentId="x"),
    ]
    parent, child = conversations(aside[0], asked("1", None, "Go."), aside[1])
    assert (outline(parent), child.parent_id) == (["user: Go."], parent.id)
    alone = one(*aside)
    assert (alone.id, alone.parent_id, outline(alone)) == (child.id, "s", outline(child))


def test_damaged_and_unknown_lines_are_reported():
    lines = [asked("1", None, "Go."), asked("2", "1", 7), {"type": "novel"}, {"type": "novel"}]
    assert faults(*lines) == [
        ("line 2", '"content" must be a list, not a number'),
        ("", "left out records of unknown types: 2 (2 novel)"),
    ]
    assert outline(conversations(*lines)[0]) == ["user: Go."]


def test_replies_that_all_hang_from_their_prompt_are_steps_and_not_retries(new_session):
    conversation = one(
        asked("1", None, "Fix it."),
        replied("2", "1", "m1", use("a")),
        replied("3", "1", "m2", use("a")),
        replied("4", "1", "m3", use("b")),
        *(answered("5", "2", "a"), answered("6", "4", "b")),
        replied("7", "1", "m4", "Fixed."),
    )
    assert outline(conversation)[1:] == [
        *("assistant: Read{} | Read{}", "user: =a", "user: =b", "assistant: Fixed.")
    ]
    payloads(new_session, conversation)
