"""The rules by which strict providers reject a request, written apart from the code under test."""

import hashlib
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
            media += ("thinking",) * ("mistral" in body.get("model", "") and role == "assistant")
            assert block["type"] in ("text", "refusal", *media)
    assert not waiting, "a call without its result"
    assert any(message["role"] == "user" for message in body["messages"])
    _check_reasoning_fields(body)


def signature_after(body, count=None):
    """What Claude, behind a gateway, signs the thinking with that follows `count` messages."""
    keys = ("role", "content", "tool_calls", "reasoning_details", "thinking_blocks")
    said = [body.get("tools"), *([m.get(key) for key in keys] for m in body["messages"][:count])]
    return f"after-{hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()}"


def _check_reasoning_fields(body):
    model = body.get("model", "")
    for at, message in enumerate(body["messages"]):
        if message["role"] != "assistant":
            continue
        if "gemini-3" in model and message.get("tool_calls"):
            signed = "extra_content" in message["tool_calls"][0] or message.get("reasoning_details")
            assert signed, "a first call without its signature"
        if "deepseek" in model and body.get("tools"):
            assert isinstance(message.get("reasoning_content"), str), "a turn without reasoning"
        for key in ("reasoning_details", "thinking_blocks"):
            for text in strings(message.get(key)):
                if text.startswith("after-"):
                    assert text == signature_after(body, at), "a changed prefix"


def check_anthropic(body):
    _check_encoding(body)
    messages = [message for message in body["messages"] if message["role"] != "system"]
    assert messages[0]["role"] == "user" or blocks(messages[0])[0]["type"] == "compaction"
    for block in [block for message in messages for block in blocks(message)][1:]:
        assert block["type"] != "compaction" or not block.get("signature"), "a misplaced compaction"
    waiting, running, ids, previous = [], set(), set(), None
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
        if "deepseek" in body.get("model", "") and message["role"] == "assistant":
            assert content[0]["type"] == "thinking", "a turn without reasoning"
        results = [block for block in content if block["type"] == "tool_result"]
        assert content[: len(results)] == results, "results must open their message"
        for block in results:
            id = block["tool_use_id"]
            assert id in waiting or id in running, "a result without its call"
            assert not {"status", "is_error"} <= block.keys(), "two kinds of status"
            (waiting if id in waiting else running).remove(id)
            running |= {id} if block.get("status") == "running" else set()
        assert not waiting, "a call without its result"
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for block in content:
            if block["type"] == "text":
                assert block["text"].strip(), "blank text"
            elif block["type"] == "thinking":
                assert block.get("signature") or "deepseek" in body.get("model", "")
            elif block["type"] == "tool_use":
                assert re.fullmatch(r"[\w-]+", block["id"], re.ASCII)
                assert block["id"] not in ids, "a repeated call id"
                assert isinstance(block["input"], dict)
                ids.add(block["id"])
    assert not waiting, "a call without its result"
    assert json.dumps(body).count('"cache_control"') <= 4
    _check_hosted(flat(body))
    _check_deferred_tools(body)


def _check_deferred_tools(body):
    """Stricter than the provider, which would only keep the model from calling the tool again."""
    hidden = {tool["name"] for tool in body.get("tools", []) if tool.get("defer_loading")}
    for _, block in flat(body) if hidden else ():
        if block["type"] == "tool_use":
            assert block["name"] not in hidden, "a deferred tool in use without its reference"
        elif "tool_reference" in (said := set(strings(block))):
            hidden -= said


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


def check_responses(body):
    _check_encoding(body)
    items = body["input"]
    if isinstance(items, str) or body.get("previous_response_id"):
        return
    waiting, ids, reasoning = {}, set(), set()
    for item, after in zip(items, [*items[1:], {}], strict=True):
        type = item.get("type", "message")
        assert not any("." in key or key in ("continues", "reasoned") for key in item)
        if type == "reasoning":
            assert isinstance(item["summary"], list), "a summary is required, even if empty"
            assert body.get("store", True) or item.get("encrypted_content"), "it was not stored"
            models = after.get("role", "assistant") == "assistant" and "output" not in after
            assert after, "reasoning at the end"
            assert models, "reasoning without its item"
            reasoning.add(item.get("id"))
        elif made_after := re.search(r"rs_\w+", item.get("id") or ""):  # as in fc_rs_1
            assert made_after[0] in reasoning, "an item without its reasoning"
        if type == "message":
            assert item.get("phase") or "msg_rs_" not in item.get("id", ""), "it lost its phase"
            assert item["role"] in ("system", "developer", "user", "assistant")
            own = ("output_text", "refusal") if item["role"] == "assistant" else ()
            for block in item["content"] if isinstance(item["content"], list) else []:
                assert block["type"] in (own or ("input_text", "input_image", "input_file"))
        elif type.endswith("_call") and "call_id" in item:
            assert item["call_id"] not in ids, "a repeated call id"
            assert len(item["call_id"]) <= 64
            ids.add(item["call_id"])
            waiting[item["call_id"]] = f"{type}_output"
            assert type != "function_call" or isinstance(json.loads(item["arguments"]), dict)
        elif type.endswith("_call_output"):
            assert waiting.pop(item["call_id"], None) == type, "an output without its call"
            assert type != "shell_call_output" or isinstance(item["output"], list)
        assert type != "compaction_trigger" or not after, "the trigger must be last"
    assert not waiting, "a call without its output"
