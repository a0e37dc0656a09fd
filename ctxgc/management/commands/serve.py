import argparse
import logging
import os
import socket
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.db import connection

from ctxgc.accounts.users import LINK_LIFETIME, get_or_create_admin
from ctxgc.demo import load_demo
from ctxgc.errors import Refused
from ctxgc.launch.servers import announced, save_server_url
from ctxgc.management import base
from ctxgc.models.schema import database_name
from ctxgc.server import address

logger = logging.getLogger(__name__)

MAX_PROCESSES = 64


class Command(base.Command):
    help = "Run the web server, with the worker and the scheduler"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--host", default=address.DEFAULT_HOST, metavar="H", help="default: %(default)s"
        )
        parser.add_argument(
            "--port",
            type=int,
            default=address.DEFAULT_PORT,
            metavar="N",
            help="default: %(default)s",
        )
        parser.add_argument("--demo", action="store_true", help="add three demo sessions")
        parser.add_argument(
            "--processes", type=int, default=1, metavar="N", help="web processes; default: 1"
        )
        parser.add_argument(
            "--no-link", action="store_true", help="print no sign-in link, where output is logged"
        )
        parser.add_argument(
            "--page", default="", metavar="PATH", help="where that link leads, such as /lab/"
        )
        parser.add_argument("--background", action="store_true", help=argparse.SUPPRESS)

    def handle(
        self,
        *,
        host: str,
        port: int,
        demo: bool,
        processes: int,
        no_link: bool,
        page: str,
        background: bool,
        **_: Any,
    ) -> None:
        # The server and Celery are slow to import, and `ctxgc --help` loads every command.
        from ctxgc.server.processes import web_server

        if not 1 <= processes <= MAX_PROCESSES:
            raise Refused(f"--processes must be 1 to {MAX_PROCESSES}")
        listener = _listen(host, port)
        name = f"[{host}]" if ":" in host else host
        if host in ("0.0.0.0", "::"):
            name = address.DEFAULT_HOST
        settings.ALLOWED_HOSTS.append(name)
        os.environ["CTXGC_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)  # for its children
        url = f"http://{name}:{listener.getsockname()[1]}"
        save_server_url(url)
        if demo:
            self.tell("Preparing the demo sessions…")
            load_demo(get_or_create_admin())
        serve = web_server(listener, processes)
        with (
            announced(url, background=background),
            nullcontext() if settings.REDIS_URL else _embedded_worker(),
        ):
            self.tell(f"ctxgc is at {url}, with its data in {database_name()}")
            if not no_link:
                minutes = LINK_LIFETIME.seconds // 60
                self.tell(f"Sign in with this link, once and within {minutes} minutes:")
                self.stdout.write(address.sign_in_url(page=page))
                self.stdout.flush()
            # An open connection keeps SQLite's WAL files, which it needs to read on a full disk.
            if connection.vendor != "sqlite":
                connection.close()
            serve()

    def tell(self, text: str) -> None:
        if settings.LOG_FORMAT == "json":
            logger.info(text)
        else:
            super().tell(text)


def _embedded_worker() -> AbstractContextManager[None]:
    from ctxgc.jobs import worker

    return worker.running()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].lower()
        raise Refused(
            f"can't listen on {host}:{port}: {cause}; try another --port or --host"
        ) from None
    # Connections inherit this. Without it a reply's last packet waits for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
