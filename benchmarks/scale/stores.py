"""The four databases, in a folder that later runs use again."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from benchmarks.releases import CTXGC, DurablePostgreSQL
from benchmarks.scale.sizes import LARGE, SMALL

DATABASES = ("sqlite", "postgresql")


class Cluster(DurablePostgreSQL):
    """With data that outlives it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.process = folder, None

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        kept, self.folder = self.folder, Path(tempfile.mkdtemp(dir=self.folder.parent))
        self.prepare()  # which finds the programs, and also makes a new cluster
        if not kept.exists():
            self.folder.rename(kept)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder = kept
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@dataclass(frozen=True)
class Store:
    folder: Path
    parts: int  # 0 for the seed
    cluster: Cluster | None = None

    def __str__(self) -> str:
        return f"{'postgresql' if self.cluster else 'sqlite'}_{self.parts}"

    @property
    def home(self) -> Path:
        return self.folder / str(self)

    @property
    def url(self) -> str:
        return self.cluster.url(str(self), "postgres") if self.cluster else ""

    @property
    def env(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("CTXGC_")}
        own = {"CTXGC_HOME": str(self.home), "CTXGC_DATABASE_URL": self.url}
        return env | own | {"DJANGO_SETTINGS_MODULE": "ctxgc.server.settings"}

    def ctxgc(self, *arguments: str) -> str:
        return subprocess.check_output([*CTXGC, *arguments], env=self.env, text=True).strip()

    def call(self, module: str, function: str, *arguments: object) -> str:
        """What it prints. Django takes its database from the environment, so it has a process."""
        code = (
            f"import django; django.setup(); from benchmarks.scale.{module} import {function};"
            f" {function}(*{arguments!r})"
        )
        return subprocess.check_output([sys.executable, "-c", code], env=self.env, text=True)

    def bytes_on_disk(self) -> int:
        if not self.cluster:
            return (self.home / "ctxgc.sqlite3").stat().st_size
        with psycopg.connect(self.url) as connection:
            return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]


@contextmanager
def stores(folder: Path, database: str) -> Iterator[tuple[Store, Store]]:
    """The small and the large, built if they are not there and migrated if they are."""
    folder.mkdir(parents=True, exist_ok=True)
    if database == "sqlite":
        yield _built(Store(folder, SMALL)), _built(Store(folder, LARGE))
    else:
        with Cluster(folder / "postgresql") as cluster:
            yield _built(Store(folder, SMALL, cluster)), _built(Store(folder, LARGE, cluster))


def _built(store: Store) -> Store:
    if not (done := store.home / "built").exists():
        source = _source_of(store)
        print(f"Building {store}…", file=sys.stderr)
        shutil.rmtree(store.home, ignore_errors=True)
        store.home.mkdir()
        if source is None:
            store.ctxgc("migrate")
            store.call("seed", "seed")
        else:
            _copy(source, store)
            store.call("copies", "multiply", store.parts)
        done.touch()
    store.ctxgc("migrate")
    return store


def _source_of(store: Store) -> Store | None:
    if store.parts == LARGE:
        return Store(store.folder, SMALL, store.cluster)
    return _built(Store(store.folder, 0)) if store.parts else None


def _copy(source: Store, store: Store) -> None:
    if not store.cluster:
        shutil.copy(source.home / "ctxgc.sqlite3", store.home)
        return
    store.cluster.sql(f"DROP DATABASE IF EXISTS {store}")
    store.cluster.sql(
        f"CREATE DATABASE {store} TEMPLATE {source if source.cluster else 'template0'}"
    )
    if not source.cluster:
        backup = store.home / "seed.backup"
        source.ctxgc("backup", str(backup))
        store.ctxgc("restore", str(backup))
        backup.unlink()
