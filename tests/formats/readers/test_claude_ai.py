from tests.formats.readers.reading import conversations, notes, one, outline, payloads


def chat(*messages, **fields):
    return {"uuid": "c", "name": "Bread", "chat_messages": list(messages), **fields}


def said(sender, text, minute=0, **fields):
    return {"sender": sender, "text": text, "created_at": f"2025-03-01T10:0{minute}:00Z", **fields}


def test_messages_are_put_in_time_order_with_the_question_first():
    body = chat(said("human", "c", 2), said("assistant", "b", 1), said("human", "a", 1))
    assert outline(one(body)) == ["user: a", "assistant: b", "user: c"]


def test_exchanges_that_share_one_time_still_alternate():
    body = chat(*(said(sender, "x") for sender in ("human", "assistant") * 2))
    assert outline(one(body)) == ["user: x", "assistant: x"] * 2


def test_one_reply_may_hold_calls_and_their_results(new_session):
    content = [
        {"type": "thinking", "thinking": "Weigh it."},
        {"type": "tool_use", "name": "repl", "input": {"code": "5*7"}},
        {"type": "tool_result", "name": "repl", "content": [{"type": "text", "text": "35"}]},
        {"type": "text", "text": "35 g."},
    ]
    files = [{"file_name": "recipe.txt", "extracted_content": "Flour"}]
    asked = said("human", "Salt?", attachments=files, files=[{"file_name": "loaf.png"}])
    conversation = one(chat(asked, said("assistant", "35 g.", content=content)))
    assert outline(conversation) == [
        "user: Salt?\n\n[file: recipe.txt]\nFlour\n\n[file: loaf.png, not included]",
        'assistant: (Weigh it.) | repl{"code":"5*7"}',
        "tool: =35",
        "assistant: 35 g.",
    ]
    payloads(new_session, conversation)


def test_the_web_apps_links_choose_the_branch():
    root = "00000000-0000-4000-8000-000000000000"
    body = chat(
        said("human", "Rye?", uuid="q", parent_message_uuid=root),
        said("assistant", "Yes.", 1, uuid="a", parent_message_uuid="q"),
        said("assistant", "No.", 2, uuid="b", parent_message_uuid="q"),
        current_leaf_message_uuid="a",
    )
    assert outline(one(body)) == ["user: Rye?", "assistant: Yes."]


def test_blank_conversations_are_counted():
    bodies = chat(), chat(said("human", "", content=[{"type": "text", "text": ""}]))
    assert conversations(*bodies) == []
    assert notes(*bodies)[0] == "left out conversations that hold no messages: 2"


def test_the_markup_of_older_exports_becomes_a_thought_and_a_code_block():
    text = (
        "Here.\n\n<antThinking>It is long.</antThinking>\n\n"
        '<antArtifact identifier="a" type="text/html" title="Page">\n<p>```</p>\n</antArtifact>\n\n'
        "Done.\n<antArtifact> is the tag."
    )
    assert outline(one({"chat_messages": [{"sender": "assistant", "text": text}]})) == [
        "assistant: (It is long.) | Here.\n\n[artifact: Page]\n````html\n<p>```</p>\n````\n\n"
        "Done.\n<antArtifact> is the tag."
    ]
