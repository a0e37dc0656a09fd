"""Something for every route to work on, and a caller of every kind."""

import json
import re
from contextlib import contextmanager

from django.apps import apps
from django.db import connection, transaction
from django.test import Client

from ctxgc.accounts import tokens
from ctxgc.models import Policy, Token, User
from ctxgc.purge.requests import purge_string
from ctxgc.sessions.setup import Setup, create_session
from tests.build import OPERATOR, add, rounds, summarize, user
from tests.security.routes import PEOPLE

PRIVATE = "tulip-4471"
CSRF = "c" * 32
_BODIES = {
    "messages": {"messages": [user("More.")]},
    "state": {"state": "PRUNED", "part_ids": [2]},
    "summary": {"text": "Mine."},
    "revert": {"version": 1},
    "tools": {"name": "clear_garbage_collector_logs"},
}


class World:
    def __init__(self, admin):
        self.secrets, made = {}, {}
        for name, role in {
            "viewer token": "viewer",
            "agent": "agent",
            "stranger": "agent",
            "operator token": "operator",
            "revoked token": "operator",
        }.items():
            made[name], self.secrets[name] = tokens.create_token(admin, name, role)
            tokens.authenticate(self.secrets[name])  # its first use is noted, which is a write
        self.tokens = made
        tokens.revoke(made["revoked token"])

        self.cookies, self.client = {}, Client(enforce_csrf_checks=True)
        for name in (*PEOPLE, "inactive admin"):
            person = User.objects.create_user(
                f"the-{name.replace(' ', '-')}", role=name.split()[-1]
            )
            self.sign_in(name, person)
        User.objects.filter(username="the-inactive-admin").update(is_active=False)

        setup = Setup(title=PRIVATE, overrides={"keep_last_n_messages": 2})
        self.session = create_session(made["agent"], setup)
        add(self.session, user(f"Mend {PRIVATE}."), *rounds(4, 60))
        self.policy = Policy.objects.create(name="own")  # a built-in one can't be deleted
        self.job = summarize(self.session)
        self.purge = purge_string("a-leaked-key-0042", create_session(admin, Setup()).id, OPERATOR)

    def sign_in(self, name, person):
        (browser := Client()).force_login(person)
        self.cookies[name] = browser.cookies["ctxgc_session"].value

    def credentials(self, caller):
        signed_in = f"; ctxgc_session={self.cookies[caller]}" if caller in self.cookies else ""
        bearer = (
            {"Authorization": f"Bearer {self.secrets[caller]}"} if caller in self.secrets else {}
        )
        return {"Cookie": f"ctxgc_csrf={CSRF}{signed_in}", "X-CSRFToken": CSRF, **bearer}

    def path(self, route, **given):
        values = {"format": "openai", "name": "tracing", "app_label": "ctxgc", "job": self.job.id}
        if "sessions/" in route:
            values["id"] = self.session.id
        if "purges/" in route:
            values["id"] = values["number"] = self.purge.id
        if model := re.match(r"admin/(\w+)/(\w+)/<", route):
            row = apps.get_model(*model.groups()).objects.order_by("pk").first()
            values["id"] = values["object_id"] = row.pk if row else 1
        if "/policy/" in route:
            values["object_id"] = self.policy.pk
        return "/" + re.sub(r"<(\w+)>", lambda m: str((values | given).get(m[1], 1)), route)

    def body(self, route):
        if "purges" in route:
            return {"kind": "parts", "session": self.session.id, "part_ids": [2]}
        return _BODIES.get(route.rpartition("/")[2], {})

    def ask(self, caller, method, path, body=b"", kind=None, **headers):
        """The response, with the statements that it `wrote`, which are undone."""
        kind = kind or (
            "application/json" if path.startswith("/api/") else "application/x-www-form-urlencoded"
        )
        content = json.dumps(body) if isinstance(body, dict) else body
        self.client.cookies.clear()
        with transaction.atomic(), writes() as wrote:
            response = self.client.generic(
                method, path, content, kind, headers=self.credentials(caller) | headers
            )
            response.said = b"".join(response).decode()
            transaction.set_rollback(True)
        response.wrote = wrote
        return response


@contextmanager
def writes():
    """The statements that write, but for noting a token's use."""
    seen = []

    def note(execute, sql, *rest):
        noting = sql.startswith(f'UPDATE "{Token._meta.db_table}" SET "last_used"')
        if sql.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")) and not noting:
            seen.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield seen
