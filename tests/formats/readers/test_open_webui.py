import pytest

from tests.formats.readers.reading import one, outline, payloads


def chat(*replies, current="r0"):
    messages = {"q": {"parentId": None, "childrenIds": [], "role": "user", "content": "Rain?"}}
    for n, reply in enumerate(replies):
        messages[f"r{n}"] = {"parentId": "q", "role": "assistant", "timestamp": n + 1, **reply}
    stale = [{"role": "user", "content": "Stale."}]
    return {"history": {"messages": messages, "currentId": current}, "messages": stale}


@pytest.mark.parametrize(("current", "reply"), [("r0", "Yes."), ("gone", "No.")])
def test_the_tree_is_followed_and_not_the_flat_list(current, reply):
    body = {
        "id": "c",
        "title": "Sky",
        "chat": chat({"content": "Yes."}, {"content": "No."}, current=current),
    }
    assert outline(one(body)) == ["user: Rain?", f"assistant: {reply}"]
    assert (one(body).id, one(body).title) == ("c", "Sky")


def test_reasoning_and_calls_are_taken_out_of_the_markup(new_session):
    content = (
        '<details type="reasoning" done="true">\n'
        "<summary>Thought</summary>\n&gt; Ask.\n</details>\n"
        '<details type="tool_calls" id="a" name="sky" arguments="&quot;{}&quot;" '
        'result="&quot;wet&quot;">\n<summary>Tool</summary>\n</details>\n'
        "Yes. <details>More</details>"
    )
    conversation = one(chat({"content": content}))
    assert outline(conversation)[1:] == [
        *("assistant: (Ask.) | sky{}", "tool: =wet"),
        "assistant: Yes. <details>More</details>",
    ]
    payloads(new_session, conversation)


def test_output_items_are_preferred_to_the_text_drawn_from_them():
    output = [
        {"type": "reasoning", "content": [{"type": "output_text", "text": "Look."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Yes."}]},
    ]
    assert outline(one(chat({"content": "Yes.", "output": output})))[1:] == [
        "assistant: (Look.) | Yes."
    ]
