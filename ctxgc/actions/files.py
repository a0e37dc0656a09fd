"""summary.md and history.md, in the working directory."""

import logging
import tempfile
from pathlib import Path

from django.conf import settings
from django.db.models import F

from ctxgc.errors import Refused
from ctxgc.formats.markdown import render_summary
from ctxgc.models import Session
from ctxgc.queries.history import export_markdown, heading_of
from ctxgc.queries.lookups import get_session

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 100


def write_files(session_id: str) -> None:
    if settings.WORKING_DIR is None:
        return
    session, folder = get_session(session_id), settings.WORKING_DIR / session_id
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _replace(folder / "history.md", export_markdown(session))
        summary = session.summary.text if session.summary else ""
        _replace(folder / "summary.md", render_summary(heading_of(session), summary))
    except OSError as error:
        raise Refused(f"can't write to {folder}: {error.strerror}") from None
    Session.objects.filter(id=session_id).update(files_version=session.version)


def write_changed_files() -> None:
    """On a schedule and not with each append, because the file is as long as the history."""
    if settings.WORKING_DIR is None:
        return
    changed = Session.objects.filter(files_version__lt=F("version")).order_by("updated")
    for id in list(changed.values_list("id", flat=True)[:MOST_AT_ONCE]):
        try:
            write_files(id)
        except Refused as error:
            logger.error("%s", error)


def _replace(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never half of either."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(path)
