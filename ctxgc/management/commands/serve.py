import signal
import socket
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from ctxgc.actions.accounts import LINK_LIFETIME, first_admin
from ctxgc.demo import load_demo
from ctxgc.errors import Refused
from ctxgc.management import address, base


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

    def handle(self, *, host: str, port: int, demo: bool, **_: Any) -> None:
        import uvicorn  # these are slow to import, and `ctxgc --help` loads every command

        from ctxgc.asgi import application
        from ctxgc.tasks import embedded

        listener = _listen(host, port)
        name = (
            address.DEFAULT_HOST
            if host in ("0.0.0.0", "::")
            else f"[{host}]"
            if ":" in host
            else host
        )
        settings.ALLOWED_HOSTS.append(name)
        url = f"http://{name}:{listener.getsockname()[1]}"
        address.remember_address(url)
        if demo:
            self.tell("Preparing the demo sessions…")
            load_demo(first_admin())
        config = uvicorn.Config(
            application,
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients keep a connection, so they close it first
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        # For a signal that comes before uvicorn listens for it, and for the one that uvicorn
        # raises again once it has stopped: the worker has yet to stop then.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        with nullcontext() if settings.REDIS_URL else embedded.running():
            self.tell(f"ctxgc is at {url}, with its data in {settings.DATA_FOLDER}")
            self.tell(
                f"Sign in with this link, once and within {LINK_LIFETIME.seconds // 60} minutes:"
            )
            self.stdout.write(address.sign_in_url())
            self.stdout.flush()
            server.run([listener])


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
