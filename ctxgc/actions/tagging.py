"""Adding and removing tags."""

import re
from collections.abc import Iterable

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.sessions import Setup, configure
from ctxgc.engine.prose import shorten
from ctxgc.errors import BadInput
from ctxgc.models import Run
from ctxgc.queries.lookups import get_session

_TAG = re.compile(r"[\w.:/@+-][\w .:/@+-]{0,39}")


def parse_tags(text: str) -> list[str]:
    """Parse and validate comma-separated tags."""
    tags = [" ".join(tag.split()) for tag in text.split(",") if tag.strip()]
    for tag in tags:
        if not _TAG.fullmatch(tag):
            raise BadInput(
                "use up to 40 letters, digits, spaces and .:/@+-_", f"tag {shorten(tag, 50)!r}"
            )
    return tags


@transaction.atomic
def update_tags(
    session_id: str, actor: Actor, *, add: Iterable[str] = (), remove: Iterable[str] = ()
) -> Run | None:
    tags = set(get_session(session_id, lock=True).tags)
    return configure(session_id, Setup(tags=(tags - set(remove)) | set(add)), actor)
