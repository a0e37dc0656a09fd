from django.urls import URLPattern, URLResolver, include, path

from ctxgc.accounts import views as accounts
from ctxgc.agent import views as agent
from ctxgc.imports import views as imports
from ctxgc.ops import views as ops
from ctxgc.proxy import views as proxy
from ctxgc.purge import views as purge
from ctxgc.search import views as search
from ctxgc.summaries import views as summaries
from ctxgc.web.views import (
    collecting,
    difference,
    history,
    knowledge,
    log,
    part_details,
    parts,
    payload,
    policies,
    polling,
    sessions,
    settings,
)

_summary = [
    path("", summaries.summary, name="summary"),
    path("<int:version>/", summaries.summary, name="summary-version"),
    path("<int:version>/revert/", summaries.revert, name="summary-revert"),
    path("memories/", summaries.memories, name="memories"),
    path("edit/", summaries.edit, name="summary-edit"),
    path("start/", summaries.start, name="summary-start"),
    path("rebuild/", summaries.rebuild, name="summary-rebuild"),
    path("cancel/", summaries.cancel, name="summary-cancel"),
    path("reset/", summaries.reset, name="summary-reset"),
]

_log = [
    path("runs.csv", log.runs_csv),
    path("records.csv", log.records_csv),
    path("clear/", log.clear),
]
_session: list[URLPattern | URLResolver] = [
    path("", history.transcript, name="session"),
    path("knowledge/", knowledge.knowledge, name="knowledge"),
    path("rules/", knowledge.change_rule, name="rules"),
    path("changes/", history.changes, name="changes"),
    path("pulse/", polling.pulse, name="pulse"),
    path("messages/<int:number>/", history.message, name="message"),
    path("messages/<int:number>/raw/", part_details.raw, name="raw"),
    path("messages/<int:number>/raw.json", part_details.raw_json, name="raw-json"),
    path("parts/<int:number>/", history.part, name="part"),
    path("parts/<int:number>/story/", part_details.story, name="story"),
    path("parts/<int:number>/depth/", parts.depth, name="depth"),
    path("parts/<int:number>/text/", part_details.text, name="text"),
    path("payload/", payload.payload, name="payload"),
    path("payload.json", payload.payload_json, name="payload-json"),
    path("download/<str:format>/", imports.download, name="download"),
    path("difference/", difference.difference, name="difference"),
    path("difference/<int:first>-<int:last>/", difference.stretch, name="stretch"),
    path("settings/", settings.settings, name="session-settings"),
    path("settings/test/", settings.test_summarizer, name="test-summarizer"),
    path("summary/", include(_summary)),
    path("preview/", collecting.preview, name="preview"),
    path("preview/apply/", collecting.apply, name="preview-apply"),
    path("log/", log.session_log, name="session-log"),
    path("log/", include(_log)),
    path("runs/<int:number>/", log.run, name="run"),
    path("runs/<int:number>/restore/", log.restore, name="restore"),
    path("state/", parts.state, name="state"),
    path("range/state/", parts.set_range_state, name="range-state"),
    path("range/summary/", parts.summarize_range, name="range-summary"),
    path("requests/", proxy.requests, name="requests"),
    path("give/", agent.grant_session, name="give"),
    path("take-back/", agent.revoke_session, name="take-back"),
    path("compress/", summaries.compress, name="compress"),
    path("budget/lift/", collecting.lift_limit, name="lift-ceiling"),
    path("purge/", purge.session, name="purge-session"),
    path("parts/<int:number>/purge/", purge.part, name="purge-part"),
    path("collect/", collecting.collect_now, name="collect"),
    path("undo/", collecting.undo_run, name="undo"),
    path("budget/", collecting.budget, name="budget"),
]

urlpatterns = [
    path("", sessions.sessions, name="sessions"),
    path("bulk/", sessions.bulk, name="bulk"),
    path("sessions/<str:id>/", include(_session)),
    path("policies/<slug:name>/", policies.policy, name="policy"),
    path("policies/<slug:name>/copy/", policies.copy, name="policy-copy"),
    path("import/", imports.uploads, name="uploads"),
    path("import/add/", imports.add, name="upload-add"),
    path("import/<int:id>/cancel/", imports.cancel, name="upload-cancel"),
    path("lab/", include("ctxgc.lab.views.urls")),
    path("purges/", purge.purges, name="purges"),
    path("purges/string/", purge.string, name="purge-string"),
    path("purges/<int:id>/", purge.entry, name="purge"),
    path("purges/<int:id>/lift/", purge.lift_purge, name="purge-lift"),
    path("purges/<int:id>/retry/", purge.retry, name="purge-retry"),
    path("search/", search.search, name="search"),
    path("log/", log.log, name="log"),
    path("log/", include(_log)),
    path("connect/", agent.connect, name="connect"),
    path("connect/arrival/", agent.arrival, name="arrival"),
    path("connect/mode/", agent.set_mode, name="token-mode"),
    path("connect/revoke/", agent.revoke, name="token-revoke"),
    path("login/", accounts.sign_in, name="login"),
    path("login/oidc/", accounts.oidc_start, name="oidc-start"),
    path("login/oidc/callback/", accounts.oidc_callback, name="oidc-callback"),
    path("login/<str:secret>/", accounts.sign_in_by_link, name="login-link"),
    path("logout/", accounts.sign_out, name="logout"),
    path("password/", accounts.change_password, name="password"),
    path("healthz", ops.healthz, name="healthz"),
]
