from django.urls import URLPattern, URLResolver, include, path

from ctxgc.web.views import (
    accounts,
    difference,
    health,
    history,
    log,
    originals,
    parts,
    payload,
    preview,
    pulse,
    search,
    sessions,
    summarizing,
    summary,
    writes,
)

_summary = [
    path("", summary.summary, name="summary"),
    path("<int:version>/", summary.summary, name="summary-version"),
    path("<int:version>/revert/", summarizing.revert, name="summary-revert"),
    path("memories/", summary.memories, name="memories"),
    path("edit/", summarizing.edit, name="summary-edit"),
    path("start/", summarizing.start, name="summary-start"),
    path("rebuild/", summarizing.rebuild, name="summary-rebuild"),
    path("cancel/", summarizing.cancel, name="summary-cancel"),
    path("reset/", summarizing.reset, name="summary-reset"),
]

_log = [
    path("runs.csv", log.runs_csv),
    path("records.csv", log.records_csv),
    path("clear/", log.clear),
]
_session: list[URLPattern | URLResolver] = [
    path("", history.transcript, name="session"),
    path("changes/", history.changes, name="changes"),
    path("pulse/", pulse.pulse, name="pulse"),
    path("messages/<int:number>/", history.message, name="message"),
    path("messages/<int:number>/raw/", originals.raw, name="raw"),
    path("messages/<int:number>/raw.json", originals.raw_json, name="raw-json"),
    path("parts/<int:number>/", history.part, name="part"),
    path("parts/<int:number>/story/", originals.story, name="story"),
    path("parts/<int:number>/depth/", parts.depth, name="depth"),
    path("parts/<int:number>/text/", originals.text, name="text"),
    path("payload/", payload.payload, name="payload"),
    path("payload.json", payload.payload_json, name="payload-json"),
    path("difference/", difference.difference, name="difference"),
    path("difference/<int:first>-<int:last>/", difference.stretch, name="stretch"),
    path("summary/", include(_summary)),
    path("preview/", preview.preview, name="preview"),
    path("preview/apply/", preview.apply, name="preview-apply"),
    path("log/", log.session_log, name="session-log"),
    path("log/", include(_log)),
    path("runs/<int:number>/", log.run, name="run"),
    path("runs/<int:number>/restore/", log.restore, name="restore"),
    path("state/", parts.state, name="state"),
    path("range/state/", parts.range_state, name="range-state"),
    path("range/summary/", parts.range_summary, name="range-summary"),
    path("collect/", writes.collect_now, name="collect"),
    path("undo/", writes.undo_run, name="undo"),
    path("budget/", writes.budget, name="budget"),
]

urlpatterns = [
    path("", sessions.sessions, name="sessions"),
    path("bulk/", sessions.bulk, name="bulk"),
    path("sessions/<str:id>/", include(_session)),
    path("search/", search.search, name="search"),
    path("log/", log.log, name="log"),
    path("log/", include(_log)),
    path("login/", accounts.sign_in, name="login"),
    path("login/<str:secret>/", accounts.sign_in_by_link, name="login-link"),
    path("logout/", accounts.sign_out, name="logout"),
    path("healthz", health.healthz, name="healthz"),
]
