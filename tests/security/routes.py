"""Who may use each route, and the routes that there are. A new one needs its row here."""

import re

from django.urls import URLResolver, get_resolver

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

# People have a cookie, and programs a token. The session is the agent's and not the stranger's.
PEOPLE = ("viewer", "operator", "admin")
PROGRAMS = ("viewer token", "agent", "stranger", "operator token")
NOBODIES = ("anonymous", "revoked token", "inactive admin")

ANYONE = {*PEOPLE, *PROGRAMS, *NOBODIES}
SIGNED_IN = set(PEOPLE)
OPERATORS = {"operator", "admin"}
ADMINS = {"admin"}
TOKENS = set(PROGRAMS)
WRITING_TOKENS = TOKENS - {"viewer token"}
ITS_READERS = TOKENS - {"stranger"}
ITS_WRITERS = {"agent", "operator token"}

READ, WRITE = {"GET": SIGNED_IN}, {"POST": OPERATORS}
FORM = {"GET": OPERATORS, "POST": OPERATORS}
ADMIN = {"GET": ADMINS, "POST": ADMINS}


def _under(start, routes):
    return {start + rest: who for rest, who in routes.items()}


_LOG = {"log/": READ, "log/runs.csv": READ, "log/records.csv": READ, "log/clear/": WRITE}
_SESSION = {
    **dict.fromkeys(
        (
            *("", "changes/", "pulse/", "payload/", "payload.json", "download/<format>/"),
            "knowledge/",
            *("messages/<number>/", "messages/<number>/raw/", "messages/<number>/raw.json"),
            *("parts/<number>/", "parts/<number>/story/", "parts/<number>/text/"),
            *("difference/", "difference/<first>-<last>/", "preview/", "requests/"),
            *("summary/", "summary/<version>/", "summary/memories/", "runs/<number>/"),
        ),
        READ,
    ),
    **dict.fromkeys(
        (
            *("state/", "range/state/", "range/summary/", "parts/<number>/depth/"),
            *("collect/", "undo/", "budget/", "budget/lift/", "preview/apply/", "compress/"),
            *("summary/start/", "summary/rebuild/", "summary/cancel/", "summary/reset/"),
            *("summary/<version>/revert/", "runs/<number>/restore/", "settings/test/"),
            *("give/", "take-back/", "rules/"),
        ),
        WRITE,
    ),
    "settings/": READ | WRITE,
    "summary/edit/": FORM,
    "purge/": FORM,
    "parts/<number>/purge/": FORM,
    **_LOG,
}
CONSOLE = {
    "healthz": {"GET": ANYONE},
    "login/": {"GET": ANYONE, "POST": ANYONE},
    "login/oidc/": {"GET": ANYONE},
    "login/oidc/callback/": {"GET": ANYONE},
    "login/<secret>/": {"GET": ANYONE},
    "logout/": {"POST": ANYONE},
    "password/": {"GET": SIGNED_IN, "POST": SIGNED_IN},
    "": READ,
    "bulk/": WRITE,
    "policies/<name>/": READ | WRITE,
    "policies/<name>/copy/": FORM,
    "search/": READ,
    "import/": READ,
    "import/add/": WRITE,
    "import/<id>/cancel/": WRITE,
    "connect/": READ | WRITE,
    "connect/arrival/": {"GET": OPERATORS},
    "connect/mode/": WRITE,
    "connect/revoke/": WRITE,
    "purges/": READ,
    "purges/string/": {"GET": OPERATORS, "POST": ADMINS},  # with no session named
    "purges/<id>/": READ,
    "purges/<id>/lift/": FORM,
    "purges/<id>/retry/": WRITE,
    "lab/": READ | WRITE,
    "lab/<id>/": READ,
    "lab/<id>/results.json": READ,
    "lab/<id>/losses/<place>/": READ,
    "lab/<id>/losses/<place>/<conversation>/<number>/": READ,
    "lab/<id>/cancel/": WRITE,
    "lab/<id>/delete/": WRITE,
    "lab/<id>/apply/": WRITE,
    "lab/<id>/proofs/": READ | WRITE,
    "lab/<id>/proofs/<number>/": READ,
    "lab/<id>/proofs/<number>/start/": WRITE,
    "lab/<id>/proofs/<number>/cancel/": WRITE,
    **_LOG,
    **_under("sessions/<id>/", _SESSION),
}

# The admin's pages of each model, and those of them that are closed even to an admin.
_PAGES = ("", "add/", *(f"<object_id>/{rest}" for rest in ("", "history/", "change/", "delete/")))
_ADD, _CHANGE, _DELETE = "add/", "<object_id>/change/", "<object_id>/delete/"
_CLOSED = {
    "ctxgc/endpoint/": (),
    "ctxgc/preset/": (),
    "ctxgc/policy/": (),
    "ctxgc/user/": (_DELETE,),
    "ctxgc/project/": (_DELETE,),  # the default one
    "ctxgc/membership/": (),
    "ctxgc/session/": (_ADD,),
    "ctxgc/message/": (_ADD, _CHANGE),
    "ctxgc/part/": (_ADD,),
    "ctxgc/summary/": (_ADD, _DELETE),
    "ctxgc/memory/": (_ADD, _CHANGE, _DELETE),
    "ctxgc/job/": (_ADD, _CHANGE, _DELETE),
    "ctxgc/run/": (_ADD, _CHANGE, _DELETE),
    "ctxgc/purge/": (_ADD, _CHANGE, _DELETE),
    "ctxgc/clearing/": (_ADD, _CHANGE, _DELETE),
    "django_celery_beat/crontabschedule/": (),
    "django_celery_beat/intervalschedule/": (),
    "django_celery_beat/periodictask/": (_ADD, _DELETE),
}
ADMIN_SITE = _under(
    "admin/",
    {
        **dict.fromkeys(
            (
                *(
                    "",
                    "login/",
                    "password_change/",
                ),
                *("<app_label>/", "<url>", "r/<content_type_id>/<object_id>/"),
                "ctxgc/user/<id>/password/",
            ),
            ADMIN,
        ),
        **{page: {"GET": ADMINS} for page in ("password_change/done/", "jsi18n/")},
        "logout/": {"POST": ADMINS},
        "autocomplete/": {"GET": set()},  # no form has such a field
        **{
            model + page: ADMIN
            if page not in closed
            else {"GET": ADMINS if page == _CHANGE else set(), "POST": set()}
            for model, closed in _CLOSED.items()
            for page in _PAGES
        },
    },
)

_GET, _POST = {"GET": ITS_READERS}, {"POST": ITS_WRITERS}
API = _under(
    "api/v1/",
    {
        "": {},
        "docs": {"GET": ANYONE},
        "openapi.json": {"GET": ANYONE},
        "search": {"GET": TOKENS},
        "log": {"GET": TOKENS},
        "tools": {"GET": TOKENS},
        "purges": {"GET": {"viewer token", "operator token"}, "POST": {"operator token"}},
        "purges/preview": {"POST": {"operator token"}},
        "purges/<number>": {"GET": {"viewer token", "operator token"}},
        "sessions": {"GET": TOKENS, "POST": WRITING_TOKENS},
        "sessions/<id>": _GET | {"PATCH": ITS_WRITERS},
        **_under(
            "sessions/<id>/",
            {
                **dict.fromkeys(("context", "history", "parts", "preview", "instructions"), _GET),
                **dict.fromkeys(("summaries", "jobs", "jobs/<job>", "runs/<number>/records"), _GET),
                **dict.fromkeys(("messages", "state", "collect", "undo", "tools"), _POST),
                **dict.fromkeys(("summarize", "compress", "summary/revert", "jobs/cancel"), _POST),
                "summary": _GET | {"PUT": ITS_WRITERS, "DELETE": ITS_WRITERS},
                "log": {"DELETE": ITS_WRITERS},
            },
        ),
    },
)
API["metrics"] = {"GET": {"viewer token", "operator token"}}
DJANGO = CONSOLE | ADMIN_SITE | API

# How each of those keeps to projects. test_projects.py tries them all from another project.
# The address names a row, whose project decides:
ONE_ROW = (
    *("sessions/<id>/", "lab/<id>/", "purges/<id>/", "import/<id>/"),
    *("api/v1/sessions/<id>", "api/v1/purges/<number>"),
)
# It lists rows of the caller's projects, or takes the ids of some:
LISTS = {
    *("", "search/", "log/", "log/runs.csv", "log/records.csv", "import/", "lab/", "purges/"),
    *("connect/", "connect/arrival/", "metrics"),
    *("api/v1/sessions", "api/v1/search", "api/v1/log", "api/v1/purges"),
}
TAKES_IDS = {
    *("bulk/", "log/clear/", "import/add/", "purges/string/", "connect/mode/", "connect/revoke/"),
    "api/v1/purges/preview",
}
# Every member reads policies, and only an operator of all the projects that use one changes it:
POLICIES = {"policies/<name>/", "policies/<name>/copy/"}
# It has nothing of any project. The admin has everything, and is closed to all but admins.
NO_PROJECT = {
    *("healthz", "login/", "login/<secret>/", "logout/", "password/"),
    *("login/oidc/", "login/oidc/callback/"),
    *("api/v1/", "api/v1/docs", "api/v1/openapi.json", "api/v1/tools"),
}

PROXY = {
    "/proxy/openai/v1/chat/completions": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/responses": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/responses/input_tokens": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/responses/compact": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/embeddings": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/moderations": {"POST": WRITING_TOKENS},
    "/proxy/openai/v1/files": {},  # like any other, it takes the caller's own key
    "/proxy/openai/v1/models": {"GET": WRITING_TOKENS},
    "/proxy/anthropic/v1/messages": {"POST": WRITING_TOKENS},
    "/proxy/anthropic/v1/messages/count_tokens": {"POST": WRITING_TOKENS},
    "/proxy/anthropic/v1/models": {"GET": WRITING_TOKENS},
}
# Over MCP and through the API alike, with arguments that it takes.
TOOLS = {
    "set_message_pruning_state": (ITS_WRITERS, {"message_ids": [1], "new_state": "PINNED"}),
    "set_part_pruning_state": (ITS_WRITERS, {"part_ids": [1], "new_state": "AUTO"}),
    "set_inject_inband_metadata": (ITS_WRITERS, {"enabled": True}),
    "clear_garbage_collector_logs": (ITS_WRITERS, {}),
    "summarize_full_conversation_history": (ITS_WRITERS, {}),
    "create_consolidated_index": (ITS_READERS, {}),
    "search_full_conversation_history": (ITS_READERS, {"keywords": "tulip"}),
    "recall": (ITS_READERS, {"part_ids": [1]}),
    "get_conversation_memory_info": (ITS_READERS, {}),
}
# A path under each of the application's mounts.
MOUNTS = {
    "/proxy/": "/proxy/openai/v1/models",
    r"/mcp/*\Z": "/mcp",
    "/api/": "/api/v1/log",
    r"/metrics\Z": "/metrics",
    "": "/",
}


def discover(patterns=None, start=""):
    """Each route of Django's, with `<name>` for a parameter."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = re.sub(r"\(\?P(<\w+>).*?\)|[$^]", r"\1", str(pattern.pattern))
        route = start + re.sub(r"<\w+:", "<", route)
        if isinstance(pattern, URLResolver):
            yield from discover(pattern.url_patterns, route)
        else:
            yield route
