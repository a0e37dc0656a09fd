"""Answers as the two providers give them, whole or streamed, after their own checks."""

import json

from tests.providers import check_anthropic, check_openai, check_responses, openai_tokens
from tests.scripted import error

SSE = {"Content-Type": "text/event-stream"}


def strictly(answer, check):
    def step(request):
        try:
            check(request)
        except AssertionError as fault:
            return error(400, f"Invalid request: {fault}")
        return answer(request)

    return step


def openai_says(message, scale=1):
    """`scale` is how much more than our own count it reports."""

    def answer(request):
        usage = {
            "prompt_tokens": int(openai_tokens(request) * scale),
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 2},
        }
        frame = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        if not request.get("stream"):
            choice = {
                "index": 0,
                "message": {**message, "refusal": None, "annotations": []},
                "finish_reason": finish,
            }
            return 200, {**frame, "object": "chat.completion", "choices": [choice], "usage": usage}
        reasoning = {key: message[key] for key in message.keys() - {"content", "tool_calls"}}
        deltas = [
            {"role": "assistant", **reasoning},
            *({"content": half} for half in _halves(message["content"] or "")),
        ]
        for index, call in enumerate(message.get("tool_calls", [])):
            start = {
                **call,
                "index": index,
                "function": {"name": call["function"]["name"], "arguments": ""},
            }
            rest = (
                {"index": index, "function": {"arguments": half}}
                for half in _halves(call["function"]["arguments"])
            )
            deltas += [{"tool_calls": [each]} for each in (start, *rest)]
        frame["object"] = "chat.completion.chunk"
        events = [{**frame, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events += [
            {**frame, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {**frame, "choices": [], "usage": usage},
        ]
        return (
            200,
            _cut(
                "".join(f"data: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events)
                + "data: [DONE]\n\n"
            ),
            SSE,
        )

    return strictly(answer, check_openai)


def anthropic_says(content, id="msg_1", input_tokens=35):
    def answer(request):
        usage = {
            "input_tokens": input_tokens - 25,
            "cache_read_input_tokens": 20,
            "cache_creation_input_tokens": 5,
            "output_tokens": 9,
        }
        message = {
            "id": id,
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "usage": usage,
        }
        stop = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        if not request.get("stream"):
            return 200, {**message, "content": content, "stop_reason": stop}
        events = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "ping"},
        ]
        for index, block in enumerate(content):
            start, deltas = _streamed(block)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop},
                "usage": {"output_tokens": 9},
            },
            {"type": "message_stop"},
        ]
        return (
            200,
            _cut("".join(f"event: {e['type']}\r\ndata: {json.dumps(e)}\r\n\r\n" for e in events)),
            SSE,
        )

    return strictly(answer, check_anthropic)


def _streamed(block):
    if block["type"] == "tool_use":
        halves = _halves(json.dumps(block["input"]))
        return {**block, "input": {}}, [
            {"type": "input_json_delta", "partial_json": h} for h in halves
        ]
    fields = [key for key in ("text", "thinking", "signature") if key in block]
    deltas = [
        {"type": f"{key}_delta", key: h}
        for key in fields
        for h in ([block[key]] if key == "signature" else _halves(block[key]))
    ]
    return {**block, **dict.fromkeys(fields, "")}, deltas


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _cut(text):
    """Chunks that end in the middle of events, and of characters."""
    data = text.encode()
    return (data[start : start + 97] for start in range(0, len(data), 97))


def responses_says(output, id="resp_1", input_tokens=35):
    def answer(request):
        details = {"input_tokens_details": {"cached_tokens": 2}}
        usage = {"input_tokens": input_tokens, "output_tokens": 9, **details}
        usage["total_tokens"] = input_tokens + 9
        frame = {"id": id, "object": "response", "model": request["model"], "error": None}
        frame["created_at"] = 1
        frame["tools"] = request.get("tools", [])
        response = {**frame, "status": "completed", "output": output, "usage": usage}
        if not request.get("stream"):
            return 200, response
        events = [
            {"type": f"response.{step}", "response": {**frame, "output": []}}
            for step in ("created", "in_progress")
        ]
        for index, item in enumerate(output):
            events += [{**event, "output_index": index} for event in _item_events(item)]
        events.append({"type": "response.completed", "response": response})
        lines = (
            f"event: {event['type']}\ndata: {json.dumps({**event, 'sequence_number': n})}\n\n"
            for n, event in enumerate(events)
        )
        return 200, _cut("".join(lines)), SSE

    return strictly(answer, check_responses)


def _item_events(item):
    empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
    yield {"type": "response.output_item.added", "item": item | empty}
    own = {"item_id": item.get("id")}
    for half in _halves(item["arguments"]) if "arguments" in empty else ():
        yield {"type": "response.function_call_arguments.delta", "delta": half, **own}
    for index, part in enumerate(item["content"]) if "content" in empty else ():
        own["content_index"] = index
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **own}
        for half in _halves(part["text"]):
            yield {"type": "response.output_text.delta", "delta": half, "logprobs": [], **own}
    yield {"type": "response.output_item.done", "item": item}
