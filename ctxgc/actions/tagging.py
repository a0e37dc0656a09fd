"""Tags and the archive. Neither changes a payload, so neither counts as a write."""

import re
from collections.abc import Iterable

from ctxgc.actions.writing import writing
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput

MOST_TAGS = 20
_TAG = re.compile(r"[\w.:/@+-][\w .:/@+-]{0,39}")


def read_tags(text: str) -> list[str]:
    """Tags as a person types them, with commas between."""
    tags = [" ".join(tag.split()) for tag in text.split(",") if tag.strip()]
    for tag in tags:
        if not _TAG.fullmatch(tag):
            raise BadInput(
                "use up to 40 letters, digits, spaces and .:/@+-_", f"tag {shorten(tag, 50)!r}"
            )
    return tags


def retag(session_id: str, *, add: Iterable[str] = (), remove: Iterable[str] = ()) -> bool:
    """Whether anything changed."""
    with writing(session_id, touch=False) as session:
        before = set(session.tags)
        session.tags = sorted((before - set(remove)) | set(add))
        if len(session.tags) > max(MOST_TAGS, len(before)):
            raise BadInput(f"a session can have {MOST_TAGS} tags at most")
    return set(session.tags) != before


def set_archived(session_id: str, archived: bool) -> bool:
    """Whether anything changed."""
    with writing(session_id, touch=False) as session:
        before, session.archived = session.archived, archived
    return before != archived
