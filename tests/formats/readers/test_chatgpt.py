from tests.formats.readers.reading import conversations, faults, notes, one, outline, payloads


def message(role, text="", name=None, content=None, **fields):
    content = content or {"content_type": "text", "parts": [text]}
    return {"author": {"role": role, "name": name}, "content": content, **fields}


def export(*messages):
    mapping = {"0": {"message": None, "parent": None}}
    mapping |= {str(n): {"message": m, "parent": str(n - 1)} for n, m in enumerate(messages, 1)}
    return {"id": "c", "title": "Tides", "mapping": mapping, "current_node": str(len(messages))}


def retried(current):
    body = export(message("user", "Why?"), message("assistant", "Wind.", create_time=10))
    body["mapping"]["3"] = {"message": message("assistant", "Moon.", create_time=20), "parent": "1"}
    return {**body, "current_node": current}


def test_the_branch_of_the_current_node_is_read():
    assert outline(one(retried("2"))) == ["user: Why?", "assistant: Wind."]
    assert notes(retried("2")) == ["left out messages replaced by an edit or a retry: 1"]


def test_without_its_current_node_the_newest_branch_is_read():
    assert outline(one(retried("gone"))) == ["user: Why?", "assistant: Moon."]


def test_a_loop_of_parents_ends():
    body = export(message("user", "Why?"), message("assistant", "Moon."))
    body["mapping"]["1"]["parent"] = "2"
    assert len(one(body).messages) == 2


def test_a_broken_chain_of_parents_is_reported():
    body = export(*(message("user", text) for text in "abc"))
    del body["mapping"]["2"]
    assert faults(body) == [
        ("line 1, message 3", "its parent is missing, so 1 more could not be placed")
    ]


def test_calls_pair_with_the_results_after_them(new_session):
    thoughts = {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Look."}]}
    conversation = one(
        export(
            message("user", "When?"),
            message("assistant", content=thoughts),
            message("assistant", recipient="browser", content={"text": "open(1)"}),
            message("tool", name="browser", content={"content_type": "tether_quote", "text": "6"}),
            message("tool", name="browser", content={"result": "18"}),
            message("assistant", "Twice.", metadata={"model_slug": "gpt-4o"}),
        )
    )
    assert outline(conversation) == [
        "user: When?",
        'assistant: (Plan\nLook.) | browser{"input":"open(1)"}',
        "tool: =6\n\n18",
        "assistant: Twice.",
    ]
    assert (conversation.id, conversation.title, conversation.model) == ("c", "Tides", "gpt-4o")
    payloads(new_session, conversation)


def test_custom_instructions_are_system_text_and_files_are_named():
    hidden = {"is_visually_hidden_from_conversation": True}
    context = {"content_type": "user_editable_context", "user_instructions": "Be brief."}
    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-1"}
    body = export(
        message("system", metadata=hidden),
        message("user", content=context, metadata=hidden),
        message("user", content={"parts": [image, "This?"]}, create_time=None, novel=1),
    )
    conversation = one(body)
    assert outline(conversation) == [
        "system: Be brief.",
        "user: [image: file-1, not included]\n\nThis?",
    ]
    assert conversation.messages[1].source == body["mapping"]["3"]["message"]


def test_a_damaged_message_leaves_the_rest():
    body = export(message("user", content={"parts": 5}), message("assistant", "Hello."))
    assert faults(body) == [("line 1, message 1", '"parts" must be a list, not a number')]
    assert outline(conversations(body)[0]) == ["assistant: Hello."]
