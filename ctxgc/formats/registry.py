"""Telling formats apart by their content, and handing a file's records to the right reader."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Protocol

from ctxgc.errors import BadInput, join_places
from ctxgc.formats import markdown
from ctxgc.formats.readers import (
    atif,
    camel,
    chat,
    chatgpt,
    claude_ai,
    claude_code,
    cline,
    codex,
    gemini,
    gemini_cli,
    langchain,
    open_webui,
    opencode,
    pi,
    responses,
    sharegpt,
)
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import dig, number_records, without_keys
from ctxgc.formats.readers.traces import langfuse, otel
from ctxgc.formats.values import FileRecord, Json, ParsedConversation, Skipped


class DocumentReader(Protocol):
    """A format in which one object is a whole conversation."""

    NAME: str

    def detect(self, body: Json) -> bool: ...
    def read(self, body: Json) -> Draft: ...


class LogReader(Protocol):
    """A format in which a conversation is a series of records."""

    NAME: str

    def detect_log(self, values: Sequence[Any]) -> bool: ...
    def read_log(self, records: Sequence[FileRecord]) -> Iterator[Draft]: ...


# Tried in order, so the most specific formats come first.
DOCUMENT_READERS: tuple[DocumentReader, ...] = (
    chatgpt,
    claude_ai,
    opencode,
    open_webui,
    atif,
    gemini_cli,
    cline,
    chat,
    sharegpt,
    gemini,
    responses,
)
# One conversation is spread over many records of these, even if each looks like a request.
TRACE_READERS: tuple[LogReader, ...] = (otel, langfuse)
LOG_READERS: tuple[LogReader, ...] = (
    *TRACE_READERS,
    claude_code,
    codex,
    gemini_cli,
    pi,
    cline,
    langchain,
    responses,
    gemini,
    sharegpt,
    chat,
)

FORMAT_NAMES = sorted(
    {*(reader.NAME for reader in DOCUMENT_READERS), *(reader.NAME for reader in LOG_READERS)}
    | {chat.ANTHROPIC_NAME, camel.NAME, markdown.NAME},
    key=str.lower,
)
UNKNOWN_FORMAT = f"not in a known format ({', '.join(FORMAT_NAMES)})"
# The fields in which an export that is one object lists its conversations.
LIST_KEYS = ("conversations", "chats", "sessions", "traces", "data")
MAX_RECORDS_TO_DETECT = 200
MAX_TYPES_LISTED = 20

_OMISSION_MESSAGES = {
    Omission.UNKNOWN: "left out records of unknown types",
    Omission.BOOKKEEPING: "left out the tool's bookkeeping records",
    Omission.BRANCH: "left out messages replaced by an edit or a retry",
    Omission.REVISED: "left out other versions of messages that the client changed between calls",
    Omission.EMPTY: "left out empty messages",
}


def read_records(records: Iterator[FileRecord]) -> Iterator[ParsedConversation | Skipped]:
    """The conversations in a file's records. Raises BadInput if their format is unknown."""
    head, records = [], chain.from_iterable(map(_listed_in, records))
    for record in islice(records, MAX_RECORDS_TO_DETECT):
        head.append(record)
        if _is_conversation(record.value):
            yield from _finish(_conversations(chain(head, records)))
            return
        if _log_reader([record.value]):
            yield from _finish(("", draft) for draft in _read_log([*head, *records]))
            return
    raise BadInput(UNKNOWN_FORMAT if head else "it holds no messages")


def read_text(text: str) -> Iterator[ParsedConversation | Skipped] | None:
    """The conversation in a Markdown file, or None if the text is in no such format."""
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if markdown.detect(text):
        return markdown.parse(text)
    return _finish([("", camel.read(text))]) if camel.detect(text) else None


def is_listed_conversation(key: str, item: Any) -> bool:
    """Whether an item of an export's field `key` is a conversation, or a trace, by itself."""
    return key in LIST_KEYS and (_is_trace(item) or _is_conversation(item))


def _listed_in(record: FileRecord) -> Sequence[FileRecord]:
    """The conversations in an object that only lists them, or else the record itself."""
    for key in LIST_KEYS:
        items = dig(record.value, key)
        listed = isinstance(items, list) and items and _is_conversation(items[0])
        if listed and not _is_conversation(record.value):
            return number_records(items, join_places(record.place, "item"))
    return [record]


def _is_trace(value: Any) -> bool:
    return any(reader.detect_log([value]) for reader in TRACE_READERS)


def _document_reader(value: Any) -> DocumentReader | None:
    if not isinstance(value, dict) or "role" in value or _is_trace(value):
        return None
    reader = next((reader for reader in DOCUMENT_READERS if reader.detect(value)), None)
    return reader or (chat if _log_reader(value.get("messages")) else None)  # a LangGraph state


def _log_reader(values: Any) -> LogReader | None:
    if not isinstance(values, list):
        return None
    return next((reader for reader in LOG_READERS if reader.detect_log(values)), None)


def _is_conversation(value: Any) -> bool:
    return bool(_document_reader(value) or _log_reader(value))


def _read_log(records: list[FileRecord]) -> Iterator[Draft]:
    return (_log_reader([record.value for record in records]) or chat).read_log(records)


def _conversations(records: Iterable[FileRecord]) -> Iterator[tuple[str, Draft | BadInput]]:
    for record in records:
        try:
            yield from ((record.place, draft) for draft in _read_conversation(record.value))
        except BadInput as error:
            yield record.place, error


def _read_conversation(value: Any) -> Iterator[Draft]:
    reader = _document_reader(value)
    if reader is chat and _log_reader(value["messages"]) not in (chat, None):
        for draft in _read_log(number_records(value["messages"])):
            if not draft.facts.id:
                draft.describe(without_keys(value, "messages"), model=draft.facts.model)
            yield draft
    elif reader:
        drafts = [reader.read(value)]
        for draft in drafts:
            drafts += draft.subagents
            yield draft
    elif _log_reader(value):
        yield from _read_log(number_records(value))
    else:
        raise BadInput("not a conversation in a known format")


def _finish(
    drafts: Iterable[tuple[str, Draft | BadInput]],
) -> Iterator[ParsedConversation | Skipped]:
    """Yield each conversation with its errors, and finally the totals of what else was left out."""
    omitted: Counter[tuple[Omission, str]] = Counter()
    empty_count = 0
    for place, draft in drafts:
        if isinstance(draft, BadInput):
            yield Skipped(draft.within(place).place, draft.cause)
            continue
        conversation = draft.finish()
        for skipped in draft.skipped:
            yield replace(skipped, place=join_places(place, skipped.place))
        omitted.update(draft.omitted)
        if conversation.messages:
            yield conversation
        elif not draft.skipped:
            empty_count += 1
    if empty_count:
        reason = f"left out conversations that hold no messages: {empty_count:,}"
        yield Skipped("", reason, harmless=True)
    for why, message in _OMISSION_MESSAGES.items():
        if counts := Counter({what: n for (kind, what), n in omitted.items() if kind is why}):
            commonest = counts.most_common(MAX_TYPES_LISTED)
            named = ", ".join(f"{n:,} {what}" for what, n in commonest if what)
            reason = f"{message}: {counts.total():,}" + (f" ({named})" if named else "")
            yield Skipped("", reason, harmless=why is not Omission.UNKNOWN)
