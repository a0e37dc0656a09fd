"""The product as an operator has it: a data folder, its settings, and the processes started."""

import sqlite3
from contextlib import ExitStack, closing

import psycopg

from tests import processes


class Installation(ExitStack):
    """Leaving it stops its processes. Keywords to its commands are further settings."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.home, self.settings = folder, folder / "data", settings
        self.home.mkdir(parents=True)
        self.processes = []

    def run(self, *arguments, **settings):
        """The output of a command that has to succeed."""
        return processes.run(self.home, *arguments, **self.settings | settings)

    def attempt(self, *arguments, **settings):
        return processes.attempt(self.home, *arguments, **self.settings | settings)

    def start(self, *arguments, **settings):
        started = processes.started(self.home, *arguments, **self.settings | settings)
        self.processes.append(self.enter_context(started))
        return self.processes[-1]

    def kill(self):
        """Ends its processes at once."""
        for process in self.processes:
            process.kill()
            process.wait()

    def serve(self, *arguments, port=0, **settings):
        """The server's process, with its `url` and its sign-in `link`."""
        server = self.start("serve", "--port", port, *arguments, **settings)
        server.link = server.stdout.readline().strip()
        assert server.link, "the server did not start"
        server.url = (self.home / "address").read_text()
        return server

    def start_worker(self):
        """With no Redis, that is the server."""
        return self.start("worker") if self.settings.get("CTXGC_REDIS_URL") else self.serve()

    def sql(self, statement):
        if url := self.settings.get("CTXGC_DATABASE_URL"):
            connection = psycopg.connect(url, autocommit=True)
        else:
            path = self.home / "ctxgc.sqlite3"
            connection = sqlite3.connect(path, timeout=30, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []
