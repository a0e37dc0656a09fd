"""Sound inputs, for the searches to damage. logs.jsonl has the records of one file on each line."""

import json
from pathlib import Path

from tests import items
from tests.build import assistant, call, result, system, user
from tests.formats.readers.reading import PIXEL

LOGS = [
    json.loads(line) for line in Path(__file__).with_name("logs.jsonl").read_text().splitlines()
]

_CACHED = {"cache_control": {"type": "ephemeral"}}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
OPENAI = {
    "model": "gpt-4o",
    "max_tokens": 100,
    "tools": [{"type": "function", "function": {"name": "read_file", "parameters": {}}}],
    "messages": [
        system("Be brief."),
        user(
            [
                {"type": "text", "text": "Look.\n```py\nx = 1\n```"},
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERi0xLjQ="}},
                {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            ]
        )
        | {"name": "dana", "timestamp": "2026-01-02T03:04:05Z"},
        assistant("Reading.", call("a", path="a.py")) | {"reasoning_content": "Hm."},
        result("a", "x = 1"),
    ],
}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
    {"type": "text", "text": "Reading."},
    {"type": "tool_use", "id": "a", "name": "read_file", "input": {"path": "a.py"}},
]
ANTHROPIC = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 100,
    "system": [{"type": "text", "text": "Be brief.", **_CACHED}],
    "tools": [{"name": "read_file", "description": "Reads.", "input_schema": {"type": "object"}}],
    "messages": [
        user([_IMAGE, {"type": "document", "source": {"type": "text", "data": "Notes."}}]),
        assistant(BLOCKS),
        user([{"type": "tool_result", "tool_use_id": "a", "content": [_IMAGE], **_CACHED}]),
    ],
}
SHELL = items.calls(2, "shell_call", action={"commands": ["ls"]})
SEARCH = {"type": "web_search_call", "id": "ws_1", "action": {"query": "q"}}
REPLY_ITEMS = [items.reasoning(1, "Hmm."), items.says(1, "On it."), SEARCH, items.calls(1), SHELL]
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
    *REPLY_ITEMS,
    items.output(items.calls(1), [{"type": "input_image", "file_id": "f"}]),
    items.output(SHELL, [{"stdout": "a", "stderr": "", "outcome": {"type": "timeout"}}]),
    {"type": "compaction", "encrypted_content": "e"},
]
REQUESTS = {"openai": OPENAI, "anthropic": ANTHROPIC}
POLICIES = [
    'name = "mine"\nbase = "rolling"\nlow_water = 0.5\n[tool_max_depths]\nread_file = 3\n',
    '[context_summarization]\ntrigger_tokens = 900\ncustom_summary_prompt = "Sum {messages}"\n',
    '// a node\n[{"type": "chatSummarySummarizer", "title": "T", "minMemoriesPerSummary": 3,'
    ' "prompt": "[LATEST_MEMORIES]", "endpointName": "local"}]',
]
PROSE = [
    "# Title\n\n*a* [b](https://example.test) <i>c</i> `d`\n\n| a | b |\n|:-|-:|\n| 1 | 2 |\n",
    "> 1. quoted\n>    - item &amp; &#0;\n\n```python\nx = 'y'\n```\n~~gone~~ <https://example.test>",
]
QUERIES = [
    '"mend the" tulip-4471 src/module_1.py',
    "handler's 東京 NEAR(a b) a:* & !b",
    "Café OR -x",
]
