from typing import Any

from ctxgc.management import base
from ctxgc.server.address import sign_in_url


class Command(base.Command):
    help = "Print a single-use sign-in link for the first admin"

    def handle(self, **_: Any) -> None:
        self.stdout.write(sign_in_url())
