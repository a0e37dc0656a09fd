"""An experiment's uploaded files. They are kept for a few days, so that it can be run again."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, Refused, join_places
from ctxgc.formats.archive import Archive
from ctxgc.formats.conversations import read_source
from ctxgc.formats.files import CHUNK_BYTES
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.formats.values import ParsedConversation
from ctxgc.jobs.spool import delete_spooled_files
from ctxgc.lab.comparison import ReplayInput, replay_input_from_file
from ctxgc.models import Experiment, Project
from ctxgc.sessions.hooks import Screen, hooks

MAX_DAYS_KEPT = 7
# Chunks are searched with this much of the one before, so that no purged string falls between.
OVERLAP_BYTES = 2**17


def experiment_files(experiment: Experiment) -> list[tuple[str, Path]]:
    return [(name, Path(settings.DATA_FOLDER, "lab", stored)) for name, stored in experiment.files]


def has_its_files(experiment: Experiment) -> bool:
    return all(path.exists() for _, path in experiment_files(experiment))


def kept_file(experiment: Experiment, index: int) -> tuple[str, Iterator[bytes]]:
    """The name and content of one of its files, for a new experiment."""
    if index >= len(experiment.files):
        raise BadInput("the earlier experiment has no such file")
    name, path = experiment_files(experiment)[index]

    def chunks() -> Iterator[bytes]:
        try:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
        except FileNotFoundError:
            raise Refused(f"{shorten(name, 60)!r} is no longer kept; choose it again") from None

    return name, chunks()


def read_experiment_files(
    experiment: Experiment,
    screen: Screen,
    skip: Callable[[str, str], None] = lambda where, reason: None,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, ReplayInput]]:
    """Each conversation in the files, without purged text, and its number in the experiment."""
    number = len(experiment.sessions)
    for name, path in experiment_files(experiment):
        for source in unpack_file(InputFile(name, name), path):
            file = source.file
            try:
                for found in read_source(source):
                    tick()
                    if isinstance(found, ParsedConversation):
                        number += 1
                        yield number, _screened(file, found, screen)
                    elif isinstance(found, Archive):
                        skip(file.where, "import an archive, and then choose its session")
                        break
                    elif not found.harmless:
                        skip(join_places(file.where, found.place), found.reason)
            except BadInput as error:
                if not file.optional:
                    skip(file.where, str(error))


def _screened(file: InputFile, found: ParsedConversation, screen: Screen) -> ReplayInput:
    found = replace(found, messages=screen.scrub_messages(found.messages))
    title = shorten(screen.scrub_label(found.title), 120)
    named = f"{file.name}: {title}" if title else file.name
    history = replay_input_from_file(found, screen.scrub_label(named))
    return replace(history, tools=screen.scrub_data(history.tools))


def delete_experiment_files(experiment: Experiment) -> None:
    delete_spooled_files(*(path for _, path in experiment_files(experiment)))


def delete_files_with_purged_text(experiment: Experiment, *, search: bool) -> None:
    """Without `search`, which is slow, the files go if a string is banned in the project."""
    screen, files = hooks.screen(None, experiment.project_id), experiment_files(experiment)
    if screen.bans_strings and not (search and all(_is_clean(*file, screen) for file in files)):
        delete_experiment_files(experiment)


def _is_clean(name: str, path: Path, screen: Screen) -> bool:
    """A zip archive, a damaged file or text that is not UTF-8 can't be searched whole."""
    if zipfile.is_zipfile(path):
        return False
    try:
        for source in unpack_file(InputFile(name, name), path):
            if source.file.where != name:
                return False
            data = b""
            for chunk in source.chunks:
                data = data[-OVERLAP_BYTES:] + chunk
                if b"\0" in chunk or screen.holds(data.decode(errors="replace")):
                    return False
    except BadInput:
        return False
    return True


def delete_files_from_before(time: datetime, project: str | None) -> None:
    """Spares those of unfinished experiments, and those of other projects if one is given."""
    spared: set[Path] = set()
    for experiment in Experiment.objects.exclude(files=[]).defer("policies", "skipped", "notes"):
        elsewhere = project not in (None, experiment.project_id)
        if elsewhere or experiment.active or experiment.created > time:
            spared.update(path for _, path in experiment_files(experiment))
        else:
            delete_experiment_files(experiment)
    # A file that has lost its experiment, as in a restore, goes by its own age.
    for path in set(Path(settings.DATA_FOLDER, "lab").glob("*")) - spared:
        with suppress(OSError):
            if path.stat().st_mtime < time.timestamp():
                path.unlink()


def delete_old_files() -> None:
    for project in Project.objects.all():
        days = min(MAX_DAYS_KEPT, project.days_kept or MAX_DAYS_KEPT)
        delete_files_from_before(timezone.now() - timedelta(days=days), project.name)
