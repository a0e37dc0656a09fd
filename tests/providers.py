"""The rules by which strict providers reject a request, written apart from the code under test."""

import json
import re

import toktok

from tests.build import strings


def check_openai(body):
    _check_encoding(body)
    waiting, ids = [], set()
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        assert role in ("system", "developer", "user", "assistant", "tool")
        if role == "tool":
            assert message["tool_call_id"] in waiting, "a result without its call"
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a call without its result"
        assert message.get("tool_calls") != []
        assert content is not None or message.get("tool_calls"), "a message without content"
        for call in message.get("tool_calls") or []:
            assert call["id"], "a call without an id"
            assert call["id"] not in ids, "a repeated call id"
            ids.add(call["id"])
            waiting.append(call["id"])
            if call["type"] == "function":
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
        for block in content if isinstance(content, list) else []:
            media = ("image_url", "file", "input_audio") if role == "user" else ()
            assert block["type"] in ("text", "refusal", *media)
    assert not waiting, "a call without its result"
    assert any(message["role"] == "user" for message in body["messages"])


def check_anthropic(body):
    _check_encoding(body)
    messages = [message for message in body["messages"] if message["role"] != "system"]
    assert messages[0]["role"] == "user"
    waiting, ids, previous = [], set(), None
    assert all(block["type"] == "text" for block in blocks({"content": body.get("system", [])}))
    _check_system_messages(body["messages"])
    for message in body["messages"]:
        if message["role"] == "system":
            assert not waiting, "system text between a call and its result"
            previous = None
            continue
        assert message.keys() == {"role", "content"}
        assert message["role"] != previous, "roles must alternate"
        previous, content = message["role"], blocks(message)
        assert content, "a message without content"
        answers = [block.get("tool_use_id") for block in content[: len(waiting)]]
        assert sorted(map(str, answers)) == sorted(waiting), "results must open the next message"
        assert sum(block["type"] == "tool_result" for block in content) == len(waiting)
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for block in content:
            if block["type"] == "text":
                assert block["text"].strip(), "blank text"
            elif block["type"] == "thinking":
                assert block["signature"]
            elif block["type"] == "tool_use":
                assert re.fullmatch(r"[\w-]+", block["id"], re.ASCII)
                assert block["id"] not in ids, "a repeated call id"
                assert isinstance(block["input"], dict)
                ids.add(block["id"])
    assert not waiting, "a call without its result"
    assert json.dumps(body).count('"cache_control"') <= 4
    _check_hosted(flat(body))


def _check_system_messages(messages):
    """Neighbours count as one, and one with settings and no content may stand anywhere."""
    turns = ""
    for message in messages:
        content = blocks(message)
        if message["role"] != "system":
            hosted = content and content[-1]["type"].endswith("_tool_result")
            turns += "h" if hosted else message["role"][0]
        else:
            assert message.keys() <= {"role", "content", "clear_at", "output_config"}
            assert content or message.get("output_config"), "a message without content"
            assert all(block.get("text", "x").strip() for block in content), "blank text"
            turns += "s" if content else ""
    assert not re.search("(^|a)s", turns), "system text must follow a user or a hosted result"
    assert "su" not in turns, "a reply must follow system text"


def _check_hosted(said):
    running, made = set(), {None}
    for role, block in said:
        if block["type"] == "server_tool_use":
            running.add(block["id"])
            made.add(block["id"])
        elif block["type"].endswith("_tool_result"):
            assert block["tool_use_id"] in running, "a hosted result without its call"
            running.remove(block["tool_use_id"])
        elif role == "user" and block["type"] != "tool_result":
            assert not running, "a hosted call without its result"
        assert block.get("caller", {}).get("tool_id") in made, "a call without its caller"


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def flat(body):
    """An Anthropic request as the sequence of blocks that the service sees."""
    system = blocks({"content": body["system"]}) if "system" in body else []
    said = [(message["role"], block) for message in body["messages"] for block in blocks(message)]
    return [("system", block) for block in system] + said


def openai_tokens(body):
    """By OpenAI's published rule for chat messages. Media is left out."""
    total = 3
    for message in body["messages"]:
        content = message.get("content") or ""
        texts = [content] if isinstance(content, str) else [b.get("text", "") for b in content]
        for call in message.get("tool_calls") or []:
            texts += strings(call.get("function") or call["custom"])
        texts.append(message.get("reasoning_content") or "")
        total += 4 + sum(toktok.batch_count(texts, "o200k_base", threads=1))
    return total


def _check_encoding(body):
    json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
