"""The first release and the current code, installed side by side for one run of a benchmark."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers import PostgreSQL

FIRST_RELEASE = "519ba9a"
CHECKOUT = Path(__file__).parent.parent
# With -P, the code comes from PYTHONPATH and not from the current folder.
CTXGC = [sys.executable, "-P", "-c", "from ctxgc.management.cli import main; main()"]


class DurablePostgreSQL(PostgreSQL):
    """With PostgreSQL's own defaults, where the tests' server trades durability for speed."""

    SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=")


@dataclass(frozen=True)
class Installation:
    name: str
    env: dict[str, str]

    def ctxgc(self, *arguments: str) -> str:
        return subprocess.check_output([*CTXGC, *arguments], env=self.env, text=True).strip()


@contextmanager
def installations(database: str = "sqlite", **settings: str) -> Iterator[list[Installation]]:
    """The first release and then the current code, each on a new database of its own.

    Both use this environment's libraries. With CURRENT_ONLY=1, the first release is left out.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(DurablePostgreSQL()) if database == "postgresql" else None
        codes = {"current": CHECKOUT}
        if not os.environ.get("CURRENT_ONLY"):
            archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", FIRST_RELEASE])
            subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
            codes = {"first": folder, **codes}
        made = []
        for name, code in codes.items():
            env = {key: value for key, value in os.environ.items() if not key.startswith("CTXGC_")}
            env |= {"PYTHONPATH": str(code), "CTXGC_HOME": str(folder / name), **settings}
            env.pop("PYTHONDONTWRITEBYTECODE", None)
            if cluster:
                cluster.sql(f"CREATE DATABASE {name}_release")
                env["CTXGC_DATABASE_URL"] = cluster.url(f"{name}_release", "postgres")
            made.append(Installation(name, env))
            made[-1].ctxgc("migrate")
        yield made
