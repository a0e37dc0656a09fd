"""Every page of the console and the admin, found through the routes, and the searches."""

import json
import re
from collections.abc import Iterator
from urllib.parse import urlencode

from django.apps import apps
from django.contrib import admin
from django.db.models import Sum
from django.test import Client
from django.urls import URLPattern, get_resolver

from benchmarks.scale.queries import QUERIES
from benchmarks.scale.sizes import LONG, ORIGINALS, session_id
from ctxgc.engine.policy import DEFAULT_POLICY
from ctxgc.models import Job, Membership, Project, Purge, Run, Session, Trial, User
from ctxgc.models.project import DEFAULT_PROJECT

TYPICAL = session_id(ORIGINALS - 2, 1)
TEAM, TEAM_ORIGINALS = "team", (3, 7, 11)  # a project, and the originals whose copies it has
# The API, downloads, which take as long as what is in them, and the way in.
NO_PAGE = re.compile(r"^api/|\.csv$|/download/|^(admin/)?log(in|out)/|^admin/(r|autocomplete)/")
# Beside each route as it stands, the views of it that read something else.
VIEWS = {
    "": ("q=invoice", "health=attention", "tag=billing&sort=-saved", "days=30"),
    "log/": ("kind=state", "trigger=idle", "actor=nobody", "session=long", "page=100"),
    "sessions/{id}/": (
        *("newest", "from={middle}", "tool=edit_file", "state=PINNED", "role=user"),
        *("fate=collected&newest", "size=10000"),
    ),
    "sessions/{id}/payload/": ("at={middle}",),
    "sessions/{id}/difference/": ("at={middle}",),
    "admin/ctxgc/session/": ("q=invoice",),
    "admin/ctxgc/message/": ("role__exact=developer", f"q={LONG}", "q=nowhere"),
    "admin/ctxgc/part/": (
        "kind__exact=blob",
        "state__exact=PINNED",
        f"q={LONG}",
        "q=error",
        "q=42",
    ),
    "admin/ctxgc/run/": ("kind__exact=undo",),
}


def describe() -> None:
    """Prints the addresses by name, and how much there is."""
    # The entry of a purge that found nothing, so that its pages have something to show.
    Purge.objects.get_or_create(kind=Purge.Kind.STRING, status=Job.Status.DONE, actor="admin")
    Project.objects.get_or_create(name=TEAM)
    for original in TEAM_ORIGINALS:
        Session.objects.filter(id__startswith=session_id(original, 0)[:4]).update(project=TEAM)
    cookies = {"a small project": _sign_in(TEAM), "a large project": _sign_in(DEFAULT_PROJECT)}
    scopes = {"all sessions": {}, "the long one": {"session": LONG}} | {
        name: {} for name in cookies
    }
    searches = {
        f"{name}, in {scope}": f"/search/?{urlencode(query | within)}"
        for scope, within in scopes.items()
        for name, query in QUERIES.items()
    }
    counts = Session.objects.aggregate(
        messages=Sum("message_count"), parts=Sum("part_count"), runs=Sum("run_count")
    )
    counts["sessions"] = Session.objects.count()
    pages = dict(_pages())
    print(json.dumps({"pages": pages, "searches": searches, "counts": counts, "cookies": cookies}))


def _sign_in(project: str) -> str:
    """The cookie of a viewer who sees only this project."""
    user, _ = User.objects.get_or_create(username=f"{project}-viewer")
    Membership.objects.get_or_create(user=user, project_id=project)
    client = Client()
    client.force_login(user)
    return "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())


def _pages() -> Iterator[tuple[str, str]]:
    for route, pattern in _routes(get_resolver().url_patterns):
        if NO_PAGE.search(route) or "(?P" in route or not pattern.name:
            continue
        route = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route)
        for values in _values(route):
            for view in (route, *(f"{route}?{query}" for query in VIEWS.get(route, ()))):
                name = view.replace("{id}", "LONG" if values.get("id") == LONG else "ID")
                yield f"/{name}", f"/{view.format(**values)}"
    for app in {model._meta.app_label for model in admin.site._registry}:
        yield f"/admin/{app}/", f"/admin/{app}/"


def _routes(patterns: list, prefix: str = "") -> Iterator[tuple[str, URLPattern]]:
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLPattern):
            yield route, pattern
        else:
            yield from _routes(pattern.url_patterns, route)


def _values(route: str) -> Iterator[dict]:
    """What to put in the route. One that is not provided for stops the benchmark."""
    if route.startswith("sessions/"):
        for session in Session.objects.filter(id__in=(TYPICAL, LONG)).order_by("id"):
            middle = session.message_count // 2
            run = session.runs.filter(kind=Run.Kind.COLLECTION).latest("number")
            number = run.number if "/runs/" in route else middle
            places = {"middle": middle, "number": number, "first": 1, "last": middle}
            yield {"id": session.id, "version": 1, **places}
    elif route.startswith("admin/") and "{" in route:
        row = apps.get_model(*route.split("/")[1:3]).objects.last()
        yield from [{"object_id": row.pk, "id": row.pk}] if row else []
    elif route.startswith("policies/"):
        yield {"name": DEFAULT_POLICY}
    elif "/proofs/{number}" in route:
        return  # a proof takes a model
    elif route.startswith("purges/{id}"):
        yield {"id": Purge.objects.get().id}
    else:
        lossy = Trial.objects.latest("name_losses")
        id = lossy.subject.experiment_id
        yield {"id": id, "place": lossy.contender, "conversation": 1, "number": 1}
