"""Items of the Responses API. Like OpenAI's, those that follow reasoning are tied to it by id."""

import json


def reasoning(n, text=""):
    summary = [{"type": "summary_text", "text": text}] if text else []
    return {"type": "reasoning", "id": f"rs_{n}", "summary": summary, "encrypted_content": f"e{n}"}


def says(n, *texts):
    content = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    fields = {"id": f"msg_rs_{n}", "status": "completed", "phase": "commentary"}
    return {"type": "message", "role": "assistant", "content": content, **fields}


def calls(n, type="function_call", **fields):
    fields = fields or {"name": "read_file", "arguments": json.dumps({"path": f"{n}.py"})}
    ids = {"id": f"fc_rs_{n}", "call_id": f"{type}_{n:016}"}
    return {"type": type, "status": "completed", **ids, **fields}


def output(call, value):
    return {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": value}


def as_items(messages):
    """From chat completions messages that have plain text."""
    items = []
    for message in messages:
        if message["role"] == "tool":
            id, text = message["tool_call_id"], message["content"]
            items.append({"type": "function_call_output", "call_id": id, "output": text})
        elif message["content"] is not None:
            items.append({"role": message["role"], "content": message["content"]})
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items


def as_messages(items):
    """The reverse."""
    messages = []
    for item in items:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            id, text = item["call_id"], item["output"]
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
        else:
            messages.append(dict(item))
    return messages
