"""A session's history and summaries, as Markdown files in the working directory."""

import logging
import shutil
import stat
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.db.models import F

from ctxgc.errors import Refused
from ctxgc.formats.markdown import render_summary
from ctxgc.models import Run, Session, Summary
from ctxgc.sessions.history import export_markdown, markdown_heading
from ctxgc.sessions.lookups import checked_session_query, get_session

logger = logging.getLogger(__name__)

MAX_SESSIONS_PER_PASS = 100


def write_files(session_id: str) -> None:
    if settings.WORKING_DIR is None:
        return
    session, folder = get_session(session_id), settings.WORKING_DIR / session_id
    try:
        folder.mkdir(mode=0o770, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & stat.S_IRWXO:  # the first release let everyone in
            with suppress(PermissionError):  # owned by another user
                folder.chmod(mode & ~stat.S_IRWXO)
        _write_atomically(folder / "history.md", export_markdown(session))
        _write_summaries(session, folder)
    except OSError as error:
        raise Refused(f"can't write to {folder}: {error.strerror}") from None
    if not checked_session_query(session_id).update(files_version=session.version):
        delete_files(session_id)  # it was purged while they were being written
    elif session.runs.filter(number__gt=session.run_count, kind=Run.Kind.PURGE).exists():
        rewrite_files(session_id)


def _write_summaries(session: Session, folder: Path) -> None:
    """A version stays on disk until a summarizer has folded it into the next, or it is purged."""
    unpurged = session.summaries.filter(purged=False)
    versions = list(unpurged.defer("text", "prompt").order_by("number"))
    automatic = [each for each in versions if each.source != Summary.Source.MANUAL]
    folded = {each.predecessor_id for each in automatic} & {each.id for each in automatic}
    preferred = [*(v for v in automatic if v.id == session.summary_id), *automatic[::-1], *versions]
    main = next((each for each in preferred if not each.stale), None)

    def render(summary: Summary | None) -> str:
        heading = replace(markdown_heading(session), version=summary.number if summary else 0)
        return render_summary(heading, summary.text if summary else "")

    others = {
        folder / f"summary-{each.number}.md": each
        for each in versions
        if each != main and each.id not in folded
    }
    for path, summary in others.items():
        if not path.exists():
            _write_atomically(path, render(summary))
    _write_atomically(folder / "summary.md", render(main))
    for path in _numbered_summaries(folder) - others.keys():
        path.unlink(missing_ok=True)


def _numbered_summaries(folder: Path) -> set[Path]:
    paths = folder.glob("summary-*.md")
    return {path for path in paths if path.stem.removeprefix("summary-").isdecimal()}


def saved_files(session_id: str) -> list[Path]:
    return sorted((settings.WORKING_DIR / session_id).glob("*.md")) if settings.WORKING_DIR else []


def rewrite_files(session_id: str) -> None:
    """Write the files again after a purge, and delete temporary files left by a crash."""
    if settings.WORKING_DIR and (folder := settings.WORKING_DIR / session_id).exists():
        for draft in folder.glob(".*/*.md"):
            shutil.rmtree(draft.parent, ignore_errors=True)
        for path in _numbered_summaries(folder):
            path.unlink(missing_ok=True)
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
    """Runs on a schedule, not on each append, because each file is rewritten whole."""
    if settings.WORKING_DIR is None:
        return
    changed = Session.objects.filter(files_version__lt=F("version"), purging=False)
    for id in list(
        changed.order_by("updated").values_list("id", flat=True)[:MAX_SESSIONS_PER_PASS]
    ):
        try:
            write_files(id)
        except Refused as error:
            logger.error("%s", error)


def _write_atomically(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(path)
