"""Read and write policy files: ctxgc's TOML, and the settings of the tools that it replaces."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tomli_w

from ctxgc.engine.policy import Policy
from ctxgc.errors import BadInput
from ctxgc.formats.values import Json

TOML_TABLE = "context_summarization"
NODE_TYPE = "chatSummarySummarizer"

_NODE_KEYS = {
    "minMemoriesPerSummary": "min_memories_per_summary",
    "loopIfMemoriesExceed": "loop_if_memories_exceed",
    "prompt": "custom_summary_prompt",
    "systemPrompt": "system_prompt",
    "endpointName": "endpoint",
    "preset": "preset",
    "maxResponseSizeInTokens": "trim_tokens_to_summarize",
}
_JSON_START = re.compile(r"\s*(//|/\*|\{|\[\s*(\{|//|/\*))")


@dataclass(frozen=True, slots=True)
class PolicyFile:
    settings: Json
    name: str = ""
    description: str = ""
    base: str = ""  # the policy whose settings fill in those that the file lacks
    ignored: list[str] = field(default_factory=list)


def parse(text: str) -> PolicyFile:
    if not text.strip():
        raise BadInput("the file is empty")
    return _parse_node(text) if _JSON_START.match(text) else _parse_toml(text)


def render(name: str, description: str, policy: Policy) -> str:
    settings = {"name": name, "description": description, **policy.model_dump()}
    # Multi-line strings read better, but they would turn a prompt's CRLF into LF.
    multiline = "\r" not in policy.custom_summary_prompt + policy.system_prompt
    return tomli_w.dumps(settings, multiline_strings=multiline)


def _parse_toml(text: str) -> PolicyFile:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid TOML: {error}") from None
    table = document.get(TOML_TABLE)
    settings = dict(table) if isinstance(table, dict) else document
    metadata = {key: str(settings.pop(key, "")) for key in ("name", "description", "base")}
    base = metadata["base"] or ("threshold" if table is not None else "")
    return PolicyFile(settings, metadata["name"], metadata["description"], base)


def _parse_node(text: str) -> PolicyFile:
    import json5  # only these files have comments in their JSON

    try:
        nodes = list(_find_nodes(json5.loads(text, strict=False)))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid JSON: {str(error).replace('<string>:', 'line ')}") from None
    if len(nodes) != 1:
        raise BadInput(f'it has {len(nodes)} nodes of type "{NODE_TYPE}", and must have one')
    (node,) = nodes
    given = {key: value for key, value in node.items() if value is not None}
    settings = {_NODE_KEYS[key]: value for key, value in given.items() if key in _NODE_KEYS}
    ignored = [key for key in given if key not in (*_NODE_KEYS, "type", "title")]
    title = str(given.get("title", ""))
    return PolicyFile(settings, description=title, base="rolling", ignored=ignored)


def _find_nodes(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and value.get("type") == NODE_TYPE:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_nodes(item)
