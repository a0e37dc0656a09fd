"""Short ways to read what a page says."""

import re
from html import unescape

from django.db import connection
from django.test.utils import CaptureQueriesContext

HTMX = {"HX-Request": "true"}


def url(session, rest=""):
    return f"/sessions/{session.id}/{rest}"


def words(response):
    """The page's text, without its markup."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def ids(response, prefix):
    """The numbers of the messages ("m") or parts ("p") that it shows, in order."""
    return [int(number) for number in re.findall(rf' id="{prefix}(\d+)"', response.text)]


def queries(client, address):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(address).status_code == 200
    return len(captured)


def first_with(session, fate, kind="tool_result"):
    return session.parts.filter(fate=fate, kind=kind).earliest("number")
