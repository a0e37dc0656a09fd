from typing import Any

from ctxgc.errors import Refused
from ctxgc.launch.servers import running_servers, stop_server
from ctxgc.launch.tickets import count_tickets
from ctxgc.management import base


class Command(base.Command):
    help = "Stop the server that `ctxgc run` started"

    def prepare(self) -> None:
        """It needs no database, and after an upgrade must not migrate under the old server."""

    def handle(self, **_: Any) -> None:
        servers = running_servers()
        ours = [server for server in servers if server.background]
        if servers and not ours:
            raise Refused(f"`ctxgc serve` started the server at {servers[0].url}; stop it there")
        if not ours:
            self.tell("No server is running.")
        for server in ours:
            stop_server(server)
            self.tell(f"Stopped the server at {server.url}.")
        if ours and count_tickets():
            self.tell("An agent is still running. The next `ctxgc run` brings its server back.")
