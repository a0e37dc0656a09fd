"""Standing notes and rules about tools: single entries in a session's or a policy's lists."""

from dataclasses import dataclass
from enum import StrEnum

from django.db import transaction

from ctxgc.engine.policy import CUMULATIVE_SETTINGS, MAX_NOTE_CHARS, read_policy
from ctxgc.errors import BadInput
from ctxgc.models import Policy, Run, Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.setup import Setup, configure


class RuleKind(StrEnum):
    """The values are the settings' names."""

    NOTE = "standing_notes"
    KEEP_ALWAYS = "keep_always"
    KEEP_LATEST = "keep_latest"
    READ_ONLY = "read_only"


@dataclass(frozen=True, slots=True)
class Rule:
    kind: RuleKind
    text: str  # the note, or the pattern for tools' names
    in_policy: bool


def rules_of(session: Session) -> list[Rule]:
    """Those in force, besides the defaults."""
    defaults, policy = read_policy(), read_policy(session.policy.settings)
    return [
        Rule(kind, text, in_policy=text in getattr(policy, kind))
        for kind in RuleKind
        for text in getattr(policy_of(session), kind)
        if text not in getattr(defaults, kind)
    ]


def set_rule(session_id: str, rule: Rule, actor: Actor, *, wanted: bool) -> Run | None:
    """Adds or removes it. The session follows at once, and its policy's others at their review."""
    text = hooks.screen(session_id).scrub_label(" ".join(rule.text.split()))
    if not text:
        raise BadInput("write a note" if rule.kind is RuleKind.NOTE else "choose a tool")
    if len(text) > MAX_NOTE_CHARS:
        raise BadInput(f"a note can have at most {MAX_NOTE_CHARS:,} characters")

    def changed(entries: list[str]) -> list[str]:
        return (
            list(dict.fromkeys([*entries, text])) if wanted else [e for e in entries if e != text]
        )

    name, runs = rule.kind.value, (session := get_session(session_id)).run_count
    if rule.in_policy:
        with transaction.atomic():
            policy = Policy.objects.select_for_update(no_key=True).get(id=session.policy_id)
            entries = changed(getattr(read_policy(policy.settings), name))
            save_policy(policy.name, policy.settings | {name: entries})
    with locked(session_id) as session:
        cumulative, overrides = name in CUMULATIVE_SETTINGS, dict(session.overrides)
        inherited = [] if cumulative else getattr(read_policy(session.policy.settings), name)
        entries = overrides.pop(name, inherited)
        if not (rule.in_policy and cumulative and wanted):
            entries = changed(entries)
        if entries != inherited:
            overrides[name] = entries
        configure(session_id, Setup(overrides=overrides), actor)
        return session.runs.filter(number__gt=runs).order_by("number").last()
