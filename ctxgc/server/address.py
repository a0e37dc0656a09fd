"""Where the server is reached, so that another process can print links to it."""

import sys
from urllib.parse import quote

from django.conf import settings
from django.urls import reverse

from ctxgc.accounts.users import create_login_link, get_or_create_admin
from ctxgc.launch.servers import last_server_url

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


def sign_in_url(server_url: str = "", page: str = "") -> str:
    """`page` is the path that the link leads to, in place of the overview."""
    path = reverse("login-link", args=[create_login_link(get_or_create_admin())])
    path += f"?next={quote(page)}" if page else ""
    base = _public_url() or server_url or last_server_url()
    return (base or f"http://{DEFAULT_HOST}:{DEFAULT_PORT}") + path


def console_url(server_url: str, page: str = "") -> str:
    """For standard error. It signs in only on a terminal: such a link does not belong in a log."""
    if sys.stderr.isatty():
        return sign_in_url(server_url, page)
    return (_public_url() or server_url) + page


def _public_url() -> str | None:
    """The HTTPS URL if there is a TLS proxy. The server's own address would only redirect."""
    names = [host for host in settings.NAMED_HOSTS if not host.startswith((".", "*"))]
    return f"https://{names[0]}" if settings.TLS_PROXY and names else None
