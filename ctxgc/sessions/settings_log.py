"""Working out which of a session's settings a write has changed, for `Run.settings_changed`."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from ctxgc.engine.policy import MAX_TOKEN_SETTING
from ctxgc.formats.jsontext import dumps
from ctxgc.models import Session
from ctxgc.models.log import MAX_DEPTH_PREFIX, OVERRIDE_PREFIX, SettingsChanged

SET_BY_REQUEST_NOTE = "Set by a request to the proxy"
# How far back to look for who set a value. A request overrides it on the very next turn.
RECENT_RUNS = 50
_VALIDATORS: dict[str, TypeAdapter[Any]] = {
    "tags": TypeAdapter(list[str]),
    "tools": TypeAdapter(Annotated[list[dict[str, Any]], BeforeValidator(json.loads)]),
    "ceiling": TypeAdapter(Annotated[int, Field(ge=0, le=MAX_TOKEN_SETTING)]),
    "max_depth": TypeAdapter(Annotated[int, Field(ge=-1, le=1_000_000)] | None),
}


def settings_of(session: Session) -> dict[str, Any]:
    """The session's settings, by their names in the log. Each override has its own entry."""
    columns = ("title", "tags", "archived", "model", "budget", "ceiling", "tools")
    return {
        "policy": session.policy.name,
        **{name: getattr(session, name) for name in columns},
        **{OVERRIDE_PREFIX + name: value for name, value in session.overrides.items()},
    }


def settings_changed_since(before: dict[str, Any], session: Session) -> SettingsChanged:
    """`before` is what `settings_of` gave earlier in the same write."""
    after = settings_of(session)
    pairs = {name: [before.get(name), after.get(name)] for name in before | after}
    changes = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    if "tools" in changes:  # stored as text, so that a purge searches their keys too
        changes["tools"] = [dumps(tools) for tools in changes["tools"]]
    return changes


def can_be_undone(changes: Any) -> bool:
    """Validate the changes of a run from an archive. Undo checks budget, policy and overrides."""
    if not isinstance(changes, dict):
        return False
    for name, pair in changes.items():
        setting, _, rest = name.partition(".")
        if name.startswith(MAX_DEPTH_PREFIX) and not (rest.isdecimal() and len(rest) < 10):
            return False
        try:
            for value in pair if setting in _VALIDATORS else ():
                _VALIDATORS[setting].validate_python(value)
        except ValidationError:
            return False
    return True


def overrides_manual_setting(session: Session, changes: SettingsChanged) -> bool:
    """Whether a proxy request's changes replace a value that someone set on purpose.

    Only then are they logged: a client may send another model, budget or tools at every turn.
    """
    runs = session.runs.filter(number__gt=session.run_count - RECENT_RUNS).order_by("number")
    chosen: dict[str, bool] = {}
    for note, logged in runs.exclude(settings_changed={}).values_list("note", "settings_changed"):
        chosen |= dict.fromkeys(logged, note != SET_BY_REQUEST_NOTE)
    return any(chosen.get(name) for name in changes)
