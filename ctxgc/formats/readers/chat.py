"""OpenAI chat and Anthropic messages, which need no conversion."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.prose import shorten
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects import anthropic
from ctxgc.formats.envelope import read_tools
from ctxgc.formats.jsontext import sendable
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import label, list_in, numbered, without
from ctxgc.formats.values import Json, Record

NAME = "OpenAI chat"
ANTHROPIC_NAME = "Anthropic messages"


def detect(body: Json) -> bool:
    return "messages" in body


def claims(values: Sequence[Any]) -> bool:
    return any(isinstance(value, dict) and "role" in value for value in values)


def read(body: Json) -> Draft:
    return _read(numbered(list_in(body, "messages")), without(body, "messages"))


def read_log(records: Sequence[Record]) -> Iterator[Draft]:
    yield _read(records, {})


def _read(records: Sequence[Record], rest: Json) -> Draft:
    is_anthropic = anthropic.detect({**rest, "messages": [record.value for record in records]})
    draft = Draft(ANTHROPIC_NAME, Dialect.ANTHROPIC) if is_anthropic else Draft(NAME)
    if rest.get("system") and (is_anthropic or _lacks_system(records)):
        system = Record("system", {"role": "system", "content": rest.pop("system")})
        records = [system, *records]
    for record in records:
        with draft.reading(record):
            draft.add(record.value)
    tools = []
    with draft.guarding(""):
        tools = read_tools(rest.get("tools"))
    if not tools and rest.get("tools"):
        del rest["tools"]
    kept = {}
    for key, value in rest.items():
        with draft.guarding(f'"{shorten(key, 40)}"'):
            sendable(value, depth=1)  # refuses what could not be exported again
            kept[key] = value
    draft.describe(kept, tools, envelope=kept)
    return draft


def _lacks_system(records: Sequence[Record]) -> bool:
    """Training sets may give OpenAI messages a top-level "system" that repeats one of them."""
    return not any(label(r.value, "role").lower() in ("system", "developer") for r in records)
