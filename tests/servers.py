"""A real PostgreSQL and a real Redis, on loopback. Each keeps its port when it is restarted."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
import redis

from tests.processes import eventually


def program(name, *folders):
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if not found:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{name} is not installed")
    return found


class Server:
    """Runs within a `with` block, in which it can be stopped, crashed and started again."""

    STOP, CRASH = signal.SIGTERM, signal.SIGKILL
    account = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ctxgc-server-"))
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=output, stderr=output, **self.account
            )
        eventually(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self._end(self.STOP)

    def crash(self):
        """Ends it with no chance to tidy up."""
        self._end(self.CRASH)

    def restart(self):
        self.stop()
        self.start()

    def _end(self, how):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)


class Redis(Server):
    """It saves nothing, so a restart loses what was queued."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def freeze(self):
        """It takes connections and answers none, until it is thawed or crashed."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return [program("redis-server"), *options]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class PostgreSQL(Server):
    """Its databases belong to `ctxgc`, who is no superuser, as on a hosted service."""

    STOP, CRASH = signal.SIGINT, signal.SIGQUIT
    SETTINGS = (
        *("listen_addresses=127.0.0.1", "unix_socket_directories="),
        "fsync=off",  # commits still outlive the server's crash, though not the machine's
        "autovacuum=off",  # most tests never commit, so it would have plans made for empty tables
    )

    def prepare(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = Path(program("initdb", *debian)).resolve().parent
        self.names = (f"ctxgc_{number}" for number in itertools.count(1))
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        options = ["--auth=trust", "--username=postgres", "--locale=C.UTF-8", "--no-sync"]
        made = subprocess.run(
            [self.programs / "initdb", *options, "data"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **self.account,
        )
        assert made.returncode == 0, made.stderr

    def __enter__(self):
        super().__enter__().sql("CREATE ROLE ctxgc LOGIN CREATEDB")
        return self

    def command(self):
        settings = (f"--{setting}" for setting in (*self.SETTINGS, f"port={self.port}"))
        return [self.programs / "postgres", "-D", "data", *settings]

    def answers(self):
        try:
            self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def url(self, name, user="ctxgc"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{name}"

    def sql(self, statement):
        with psycopg.connect(self.url("postgres", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        """Its URL."""
        name = next(self.names)
        self.sql(f"CREATE DATABASE {name} OWNER ctxgc {options}")
        return self.url(name)
