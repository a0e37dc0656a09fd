"""Django's pooled backend, made to ride out a restart of the database.

Left to itself, the pool sleeps for longer and longer between the dead connections that it finds,
and while the database is down it answers late, with a timeout that hides the cause.
"""

import time
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured

try:
    import psycopg
    from psycopg_pool import ConnectionPool, PoolTimeout
except ImportError:
    raise ImproperlyConfigured(
        "CTXGC_DATABASE_URL needs the PostgreSQL driver: pip install 'psycopg[binary,pool]'"
    ) from None

from django.db.backends.postgresql import base

# For a connection to come free. The pool's own timeout is only how often to ask why none has.
MOST_WAIT_SECONDS = 30


class DatabaseWrapper(base.DatabaseWrapper):
    _reachable: ClassVar[bool] = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool: Any = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        deadline = time.monotonic() + MOST_WAIT_SECONDS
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
            try:
                ConnectionPool.check_connection(connection)
            except psycopg.Error:
                pool.putconn(connection)  # which replaces it
                DatabaseWrapper._reachable = False
            else:
                return connection
        raise PoolTimeout(
            f"all {pool.max_size} connections stayed busy for {MOST_WAIT_SECONDS} seconds;"
            " see CTXGC_DATABASE_POOL_SIZE"
        )
