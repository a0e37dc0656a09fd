"""Reads opencode's own storage, without changing it, into the shape of `opencode export`.

That is an SQLite database or, in older versions, a file for each session, message and part.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctxgc.errors import BadInput
from ctxgc.formats.files import read_file, unreadable
from ctxgc.formats.readers.fields import as_object, dig
from ctxgc.formats.sources import FileContent, InputFile
from ctxgc.formats.values import Json


@dataclass(frozen=True, slots=True)
class StoredSession:
    id: str
    place: Path
    changed: float  # in seconds since 1970
    export: Callable[[], Json]

    def read(self) -> Iterator[FileContent]:
        file = InputFile(f"{self.place}, {self.id}", self.id)
        try:
            content = FileContent(file, iter([json.dumps(self.export()).encode()]))
        except BadInput as error:
            content = FileContent.failing(file, error)
        yield content


def list_sessions(place: Path) -> list[StoredSession]:
    """`place` is the database, or the folder `storage`."""
    if place.is_dir():
        try:
            return [
                StoredSession(file.stem, place, file.stat().st_mtime, partial(_from_files, file))
                for file in sorted(place.glob("session/*/*.json"))
            ]
        except OSError as error:
            raise unreadable(error) from None
    with _reading(place) as database:
        rows = database.execute("SELECT id, time_updated / 1000 FROM session ORDER BY time_created")
        return [StoredSession(id, place, at, partial(_from_database, place, id)) for id, at in rows]


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Short, so that a running opencode is not held up."""
    # With no `-wal` file nobody has it open, and even a read-only connection would leave one.
    path = path.resolve()
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            database.text_factory = partial(str, encoding="utf-8", errors="replace")
            database.execute("BEGIN")  # so that all queries see the same moment
            yield database
    except sqlite3.Error as error:
        raise BadInput(f"can't be read as opencode's database ({error})") from None


def _from_database(path: Path, id: str) -> Json:
    with _reading(path) as database:

        def select(columns: str, table: str, order: str) -> sqlite3.Cursor:
            query = f"SELECT {columns} FROM {table} WHERE session_id = ? ORDER BY {order}"
            return database.execute(query, [id])

        query = "SELECT title, parent_id, directory, time_created FROM session WHERE id = ?"
        if not (row := database.execute(query, [id]).fetchone()):
            raise BadInput("it has just been deleted")
        parts = defaultdict(list)
        for part, message, data in select("id, message_id, data", "part", "id"):
            parts[message].append({"id": part, **_parse(data, part)})
        messages = [
            {"info": {"id": message, **_parse(data, message)}, "parts": parts[message]}
            for message, data in select("id, data", "message", "time_created, id")
        ]
        newer = database.execute("PRAGMA table_info(session_message)").fetchone()
        if not messages and newer and select("id", "session_message", "id").fetchone():
            raise BadInput("its messages are in the table session_message, which is not read")
    info = {"id": id, "title": row[0], "directory": row[2], "time": {"created": row[3]}}
    return {"info": info | ({"parentID": row[1]} if row[1] else {}), "messages": messages}


def _from_files(session: Path) -> Json:
    storage = session.parents[2]
    messages = [
        {
            "info": _load(message),
            "parts": list(map(_load, sorted((storage / "part" / message.stem).glob("*.json")))),
        }
        for message in sorted((storage / "message" / session.stem).glob("*.json"))
    ]
    messages.sort(key=_created)
    return {"info": _load(session), "messages": messages}


def _created(message: Json) -> float:
    time = dig(message, "info", "time", "created")
    return time if isinstance(time, int | float) else 0


def _load(path: Path) -> Json:
    try:
        text = read_file(path)
    except BadInput as error:
        raise error.within(path.name) from None
    return _parse(text, path.name) | {"id": path.stem}


def _parse(text: str, place: str) -> Json:
    try:
        return as_object(json.loads(text), "it")
    except (ValueError, TypeError, RecursionError, BadInput):
        raise BadInput("not a valid JSON object", place) from None
