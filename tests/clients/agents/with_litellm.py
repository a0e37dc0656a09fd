import json
import sys
from pathlib import Path

import litellm

schema = {"type": "object", "properties": {"path": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "read_file", "parameters": schema}}]
history = [{"role": "system", "content": "You audit files."}]
for request in sys.argv[1:]:
    history.append({"role": "user", "content": request})
    while history[-1]["role"] != "assistant":
        reply = litellm.completion("openai/gpt-4o", history, tools=tools).choices[0].message
        history.append(reply)
        for call in reply.tool_calls or ():
            text = Path(json.loads(call.function.arguments)["path"]).read_text()
            history.append({"role": "tool", "tool_call_id": call.id, "content": text})
    print(reply.content)
