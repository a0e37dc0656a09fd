"""The Markdown history that CAMEL's context summarizer writes."""

import re
from collections import Counter

from ctxgc.errors import BadInput
from ctxgc.formats.dialects.chat_messages import read_role, read_timestamp
from ctxgc.formats.readers.contents import text_blocks
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.values import FileRecord, Skipped

NAME = "CAMEL Markdown"

_TITLE = re.compile(r"\s*# Conversation History:[ \t]*(.*)")
_HEADER_FIELD = re.compile(r"^- ([\w ]+): (.*)$", re.MULTILINE)
# The fence around the content is not escaped, so only a whole header can end a message.
_HEADER = re.compile(
    r"^### Message (\d{1,9}) - .*\n"
    r"((?:\*\*(?!Content:)[\w ]+:\*\*.*\n)+)\*\*Content:\*\* *\n``` *\n",
    re.MULTILINE,
)
_ROLE = re.compile(r"\*\*Backend Role:\*\* *(\w+)")


def detect(text: str) -> bool:
    return bool(_TITLE.match(text))


def read(text: str) -> Draft:
    text = text.replace("\r\n", "\n")
    draft, headers, empty = Draft(NAME), _headers(text), 0
    starts = [*(header.start() for header in headers), len(text)]
    for header, end in zip(headers, starts[1:], strict=True):
        with draft.reading(FileRecord(f"message {header[1]}", text[header.start() : end].rstrip())):
            body = text[header.end() : end].rstrip().removesuffix("---").rstrip()
            # The name in the heading misleads: an assistant's turn may be headed "System".
            if not (role := _ROLE.search(header[2])):
                raise BadInput('it has no "Backend Role"')
            if blocks := text_blocks(body.removesuffix("```").removesuffix("\n")):
                draft.add_message(read_role(role[1]), blocks)
            else:
                empty += 1
    metadata = {name: value.strip() for name, value in _HEADER_FIELD.findall(text[: starts[0]])}
    if empty:
        reason = f"{empty} empty: CAMEL writes tool calls and results without their content"
        draft.skipped.append(Skipped("", reason, harmless=True))
    if (total := metadata.get("Total Messages", str(len(headers)))) != str(len(headers)):
        reason = f"its heading says {total[:20]} messages, and it has {len(headers)}"
        draft.skipped.append(Skipped("", reason, cut=True))
    time = read_timestamp({"time": metadata.get("Save Time")})
    draft.describe(metadata, id=metadata.get("Session ID"), time=time)
    return draft


def _headers(text: str) -> list[re.Match[str]]:
    """The message headers, except those out of sequence, which are quoted inside a message."""
    found = list(_HEADER.finditer(text))
    remaining = Counter(int(header[1]) for header in found)
    headers, last = [], 0
    for header in found:
        number = int(header[1])
        remaining[number] -= 1
        if number == last + 1 or (number > last and not remaining[last + 1]):
            headers.append(header)
            last = number
    return headers
