"""Django's pooled backend, made to ride out a restart of the database.

Left to itself, the pool sleeps for longer and longer between the dead connections that it finds,
and while the database is down it answers late, with a timeout that hides the cause.
"""

import selectors
import time
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured

try:
    import psycopg
    from psycopg_pool import PoolTimeout
except ImportError:
    raise ImproperlyConfigured(
        "CTXGC_DATABASE_URL needs the PostgreSQL driver: pip install 'psycopg[binary,pool]'"
    ) from None

from django.db.backends.postgresql import base

# How long to wait for a free connection. The pool's own timeout is just the polling interval.
MAX_WAIT_SECONDS = 30
# How long the server may take to answer the empty query that checks a connection.
CHECK_SECONDS = 5

# Every query is meant to go by an index and to end in milliseconds. With the server's defaults,
# one long session leads the planner to read whole tables, to compile, and to start workers.
_PLANNER_SQL = "SET random_page_cost = 1.1; SET jit = off; SET max_parallel_workers_per_gather = 0"


class DatabaseWrapper(base.DatabaseWrapper):
    _reachable: ClassVar[bool] = False

    def _configure_connection(self, connection: Any) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        connection.execute(_PLANNER_SQL)
        connection.prepare_threshold = 0  # Django's own cursors never prepare
        return True  # tells Django to commit

    def preparing_cursor(self) -> Any:
        """A cursor whose statements the server keeps, for as long as the connection lasts."""
        cursor: Any = self.cursor()
        cursor.cursor = psycopg.Cursor(self.connection)
        return cursor

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool: Any = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while time.monotonic() < deadline:
            if not DatabaseWrapper._reachable:
                psycopg.connect(**conn_params).close()  # fails at once, and with the cause
                DatabaseWrapper._reachable = True
            failures = pool.get_stats().get("connections_errors")
            try:
                connection = super().get_new_connection(conn_params)
            except PoolTimeout:
                if pool.get_stats().get("connections_errors") != failures:
                    DatabaseWrapper._reachable = False
                continue
            if _is_alive(connection):
                return connection
            connection.pgconn.finish()
            pool.putconn(connection)  # which replaces it
            DatabaseWrapper._reachable = False
        raise PoolTimeout(
            f"all {pool.max_size} connections stayed busy for {MAX_WAIT_SECONDS} seconds;"
            " see CTXGC_DATABASE_POOL_SIZE"
        )


def _is_alive(connection: psycopg.Connection[Any]) -> bool:
    """Ping with a timeout. The pool's own check waits for ever on a server that has hung."""
    pgconn = connection.pgconn
    try:
        pgconn.send_query(b"")
        with selectors.DefaultSelector() as selector:
            selector.register(pgconn.socket, selectors.EVENT_READ)
            while True:
                while pgconn.is_busy():
                    if not selector.select(CHECK_SECONDS):
                        return False
                    pgconn.consume_input()
                if (result := pgconn.get_result()) is None:
                    return True
                if result.status != psycopg.pq.ExecStatus.EMPTY_QUERY:
                    return False
    except psycopg.Error:
        return False
