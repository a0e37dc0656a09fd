"""Short ways to read what a page says."""

import re
from html import unescape
from html.parser import HTMLParser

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


class _Fields(HTMLParser):
    """Collects what a browser would post for each form of a page, as it stands."""

    def __init__(self):
        super().__init__()
        self.forms, self.name = [{}], None

    def handle_starttag(self, tag, attributes):
        own, fields = dict(attributes), self.forms[-1]
        if tag == "form":
            self.forms.append({})
        elif tag in ("select", "textarea"):
            self.name = own["name"]
        elif tag == "option" and (self.name not in fields or "selected" in own):
            fields[self.name] = own["value"]
        elif "checked" in own and "name" in own:
            fields[own["name"]] = own.get("value", "on")
        elif tag == "input" and "name" in own and own.get("type") not in ("submit", "checkbox"):
            fields[own["name"]] = own.get("value", "")

    def handle_data(self, text):
        if self.lasttag == "textarea" and self.name not in self.forms[-1]:
            self.forms[-1][self.name] = text.removeprefix("\n")


def form_with(response, field):
    """What the page's form with this field posts if it is saved untouched."""
    parser = _Fields()
    parser.feed(response.text.replace("\r\n", "\n"))
    form = next(form for form in parser.forms if field in form)
    return {name: value.replace("\n", "\r\n") for name, value in form.items()}


def first_with(session, fate, kind="tool_result"):
    return session.parts.filter(fate=fate, kind=kind).earliest("number")
