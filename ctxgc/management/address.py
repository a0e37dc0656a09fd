"""Where the server was last started, so that another process can print links to it."""

from django.conf import settings
from django.urls import reverse

from ctxgc.actions.access.accounts import first_admin, issue_link

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


def remember_address(url: str) -> None:
    (settings.DATA_FOLDER / "address").write_text(url)


def sign_in_url() -> str:
    try:
        address = (settings.DATA_FOLDER / "address").read_text().strip()
    except FileNotFoundError:
        address = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
    return address + reverse("login-link", args=[issue_link(first_admin())])
