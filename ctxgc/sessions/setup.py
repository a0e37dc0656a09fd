"""Creating sessions and changing their settings."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.limits import validate_budget
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import DEFAULT_POLICY, read_policy
from ctxgc.errors import BadInput
from ctxgc.formats.render import count_tools
from ctxgc.formats.values import Json
from ctxgc.llm.catalogue import find_model
from ctxgc.models import Run, Session
from ctxgc.models.log import LABEL_SETTINGS
from ctxgc.models.token import Owner, owner_fields, project_name_of, project_of
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import empty_heap, model_of
from ctxgc.sessions.hooks import Screen, hooks
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import get_policy, get_session
from ctxgc.sessions.recount import recount_tokens
from ctxgc.sessions.resending.identity import parent_with
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.settings_log import (
    SET_BY_REQUEST_NOTE,
    overrides_manual_setting,
    settings_changed_since,
    settings_of,
)
from ctxgc.sessions.writing import (
    adopt_policy,
    current_settings,
    log_event,
    record_size,
    run_plan,
    writing,
)

MAX_TAGS = 20
_TAG = re.compile(r"[\w.:/@+-][\w .:/@+-]{0,39}")


@dataclass(frozen=True, slots=True)
class Setup:
    """Settings to give a session. None leaves one as it is; a budget of 0 goes by the window."""

    title: str | None = None
    policy: str | None = None
    overrides: Mapping[str, Any] | None = None
    budget: int | None = None
    model: str | None = None
    tools: Sequence[Json] | None = None
    reply_tokens: int | None = None
    tags: Collection[str] | None = None
    archived: bool | None = None

    def given(self) -> dict[str, Any]:
        return {n: value for n in self.__slots__ if (value := getattr(self, n)) is not None}

    def over(self, other: "Setup") -> "Setup":
        """These settings, with the other's where these have none."""
        return replace(other, **self.given())


def screened_setup(setup: Setup, screen: Screen) -> Setup:
    """Without the strings that have been purged."""
    if not screen.bans_strings:
        return setup
    title, tags = screen.scrub_label([setup.title, setup.tags and list(setup.tags)])
    if setup.overrides and (notes := setup.overrides.get("standing_notes")):
        setup = replace(
            setup, overrides={**setup.overrides, "standing_notes": screen.scrub_label(notes)}
        )
    return replace(setup, title=title, tags=tags, tools=screen.scrub_data(setup.tools))


def setup_of(session: Session) -> Setup:
    return Setup(
        title=session.title,
        policy=session.policy.name,
        overrides=session.overrides,
        budget=session.budget,
        model=session.model,
        tools=session.tools,
        reply_tokens=session.reply_tokens,
    )


def create_session(owner: Owner, setup: Setup = Setup(), **fields: Any) -> Session:
    """`fields` are the columns that only a session's maker sets, such as its key and parent.

    A session with no parent takes its project's defaults where `setup` has none.
    """
    parent, project = fields.get("parent"), project_name_of(owner)
    if parent and parent.project_id != project:
        raise BadInput(f"session {parent.id} is in another project", "parent")
    parent_id = parent.id if parent else parent_with(owner, fields.get("parent_key"))
    screen = hooks.screen(parent_id, project)
    setup = screened_setup(setup, screen)
    policy = get_policy(setup.policy) if setup.policy else None
    if parent is None:
        defaults = project_of(owner)
        policy, setup = policy or defaults.policy, setup.over(Setup(budget=defaults.budget))
    policy = policy or get_policy(DEFAULT_POLICY)
    session = Session(**owner_fields(owner), policy=policy, **fields)
    _set_model(session, "")
    _assign(session, replace(setup, policy=None))
    session.tool_tokens = count_tools(session.tools, model_of(session).meter)
    session.settings = current_settings(session)
    heap = empty_heap(session)
    record_size(session, heap, build_payload(heap))
    session.save(force_insert=True)
    if parent_id:
        screen.copy_to(session)
    return session


@transaction.atomic
def create_child(
    parent_id: str,
    owner: Owner,
    actor: Actor,
    setup: Setup,
    *,
    with_summary: bool = True,
    **fields: Any,
) -> Session:
    """A sub-agent's session: its parent's settings where `setup` has none, and its summary."""
    parent = get_session(parent_id)
    inherited = setup.over(replace(setup_of(parent), title=None, tools=None))
    child = create_session(
        owner, inherited, parent=parent, relation=Session.Relation.SUBAGENT, **fields
    )
    return hooks.give_summary_to_child(child, parent, actor) if with_summary else child


def configure(session_id: str, setup: Setup, actor: Actor, note: str = "") -> Run | None:
    """Changes the settings and collects if that is then due, as one run that can be undone.

    A title, tags or the archive alone start no collection. None if nothing changed.
    """
    with writing(session_id, touch=False) as session:
        before = settings_of(session)
        if setup.budget is not None and (setup.budget or None) != session.budget:
            session.ceiling = 0  # a person who sets a budget may know better
        new_tools = assign_settings(session, setup)
        changes = settings_changed_since(before, session)
        cause = Cause(Run.Kind.SETTINGS, actor, note, settings_changed=changes)
        if "model" not in changes:  # or the size is in another tokenizer's tokens
            cause = replace(cause, tokens_before=session.payload_tokens)
        if LABEL_SETTINGS.issuperset(changes or setup.given()):
            return log_event(session, cause) if changes else None
        return adopt_policy(session, cause, rewritten=new_tools) or run_plan(session, cause)


def lift_ceiling(session_id: str, actor: Actor) -> Run | None:
    """Forgets the limit that was learnt from an overflow error."""
    with writing(session_id, touch=False) as session:
        before, session.ceiling = settings_of(session), 0
        changes = settings_changed_since(before, session)
        return run_plan(session, Cause(Run.Kind.SETTINGS, actor, settings_changed=changes))


def reconfigure(session: Session, setup: Setup, actor: Actor, *, live: bool = True) -> None:
    """Gives a locked session the settings of a `live` request, or of an import.

    The caller still has to collect if that is due.
    """
    before = settings_of(session)
    new_tools = assign_settings(session, setup)
    changes = settings_changed_since(before, session) if session.message_count else {}
    if changes and live and not overrides_manual_setting(session, changes):
        changes = {}
    note = SET_BY_REQUEST_NOTE if changes and live else ""
    cause = Cause(Run.Kind.SETTINGS, actor, note, settings_changed=changes)
    if not adopt_policy(session, cause, rewritten=new_tools) and changes:
        log_event(session, cause)


def assign_settings(session: Session, setup: Setup) -> bool:
    """Changes a locked session's columns, with no run. Returns whether its tools changed."""
    tools, meter = session.tools, model_of(session).meter
    if setup.title or setup.tags or setup.overrides or (setup.tools and setup.tools != tools):
        setup = screened_setup(setup, hooks.screen(session.id))
    overrides = session.overrides
    _assign(session, setup)
    if current_settings(session) != session.settings or overrides != session.overrides:
        session.review_at = timezone.now()
    if new_meter := model_of(session).meter != meter:
        recount_tokens(session)
    if new_meter or session.tools is not tools:
        session.tool_tokens = count_tools(session.tools, model_of(session).meter)
    return session.tools is not tools


def _assign(session: Session, setup: Setup) -> None:
    if setup.title is not None:
        session.title = setup.title
    if setup.tags is not None:
        if len(tags := sorted(set(setup.tags))) > max(MAX_TAGS, len(session.tags)):
            raise BadInput(f"a session can have {MAX_TAGS} tags at most")
        session.tags = tags
    if setup.archived is not None:
        session.archived = setup.archived
    if setup.policy is not None:
        session.policy = get_policy(setup.policy)
    if setup.overrides is not None:
        session.overrides = dict(setup.overrides)
    read_policy(session.policy.settings, session.overrides)
    if setup.budget is not None:
        session.budget = validate_budget(setup.budget) if setup.budget else None
    if setup.model is not None and setup.model != session.model:
        _set_model(session, setup.model)
    if setup.tools is not None and list(setup.tools) != session.tools:
        session.tools = list(setup.tools)
    if setup.reply_tokens is not None:
        session.reply_tokens = setup.reply_tokens


def _set_model(session: Session, name: str) -> None:
    model = find_model(name)
    session.model, session.window, session.exact = name, model.window, model.exact
    session.encoding, session.scale = model.meter.encoding, model.meter.scale
    session.calibration, session.ceiling = 1.0, 0


def parse_tags(text: str) -> list[str]:
    """Parse and validate comma-separated tags."""
    tags = [" ".join(tag.split()) for tag in text.split(",") if tag.strip()]
    for tag in tags:
        if not _TAG.fullmatch(tag):
            raise BadInput(
                "use up to 40 letters, digits, spaces and .:/@+-_", f"tag {shorten(tag, 50)!r}"
            )
    return tags


def update_tags(
    session_id: str, actor: Actor, *, add: Iterable[str] = (), remove: Iterable[str] = ()
) -> Run | None:
    with locked(session_id) as session:
        tags = (set(session.tags) - set(remove)) | set(add)
        return configure(session_id, Setup(tags=tags), actor)
