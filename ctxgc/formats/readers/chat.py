"""OpenAI chat and Anthropic messages, which need no conversion."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects import anthropic
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import get_list, get_str, number_records, without_keys
from ctxgc.formats.request_fields import read_tools
from ctxgc.formats.values import FileRecord, Json

NAME = "OpenAI chat"
ANTHROPIC_NAME = "Anthropic messages"


def detect(body: Json) -> bool:
    """Many other formats have "messages" too, but with no role."""
    messages = body.get("messages")
    foreign = isinstance(messages, list) and any(isinstance(each, dict) for each in messages)
    return "messages" in body and (not foreign or detect_log(body["messages"]))


def detect_log(values: Sequence[Any]) -> bool:
    return any(isinstance(value, dict) and "role" in value for value in values)


def read(body: Json) -> Draft:
    return _read(number_records(get_list(body, "messages")), without_keys(body, "messages"))


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    yield _read(records, {})


def _read(records: Sequence[FileRecord], rest: Json) -> Draft:
    is_anthropic = anthropic.detect({**rest, "messages": [record.value for record in records]})
    draft = Draft(ANTHROPIC_NAME, Dialect.ANTHROPIC) if is_anthropic else Draft(NAME)
    if rest.get("system") and (is_anthropic or _lacks_system(records)):
        system = FileRecord("system", {"role": "system", "content": rest.pop("system")})
        records = [system, *records]
    for record in records:
        with draft.reading(record):
            draft.add(record.value)
    describe(draft, rest)
    return draft


def describe(draft: Draft, rest: Json, **facts: str) -> None:
    """Keep the fields that stand beside the messages, so that an export can give them back."""
    tools = []
    with draft.skipping_errors(""):
        tools = read_tools(rest.get("tools"))
    if not tools and rest.get("tools"):
        del rest["tools"]
    kept = {}
    for key, value in rest.items():
        with draft.skipping_errors(f'"{shorten(key, 40)}"'):
            sanitize_json(value, depth=1)  # refuses what could not be exported again
            kept[key] = value
    draft.describe(kept, tools, envelope=kept, **facts)


def _lacks_system(records: Sequence[FileRecord]) -> bool:
    """Training sets may give OpenAI messages a top-level "system" that repeats one of them."""
    return not any(get_str(r.value, "role").lower() in ("system", "developer") for r in records)
