"""summary.md and history.md, in the working directory."""

import logging
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db.models import F

from ctxgc.errors import Refused
from ctxgc.formats.markdown import render_summary
from ctxgc.models import Run, Session
from ctxgc.queries.history import export_markdown, heading_of
from ctxgc.queries.lookups import get_session, session_with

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
    if not session_with(session_id).update(files_version=session.version):
        delete_files(session_id)  # it was purged while they were being written
    elif session.runs.filter(number__gt=session.run_count, kind=Run.Kind.PURGE).exists():
        write_files(session_id)


def rewrite_files(session_id: str) -> None:
    """After a purge. The drafts that a crash has left go too."""
    if settings.WORKING_DIR and (folder := settings.WORKING_DIR / session_id).exists():
        for draft in folder.glob(".*/*.md"):
            shutil.rmtree(draft.parent, ignore_errors=True)
        write_files(session_id)


def delete_files(session_id: str) -> None:
    if settings.WORKING_DIR is None:
        return
    try:
        with suppress(FileNotFoundError):
            shutil.rmtree(settings.WORKING_DIR / session_id)
    except OSError as error:
        raise Refused(f"can't delete {error.filename}: {error.strerror}") from None


def write_changed_files() -> None:
    """On a schedule and not with each append, because the file is as long as the history."""
    if settings.WORKING_DIR is None:
        return
    changed = Session.objects.filter(files_version__lt=F("version"), purging=False).order_by(
        "updated"
    )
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
