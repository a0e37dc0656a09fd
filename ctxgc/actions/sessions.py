"""Creating sessions and changing their settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.utils import timezone

from ctxgc.actions.actor import Actor
from ctxgc.actions.imports.adoption import parent_with
from ctxgc.actions.recount import recount
from ctxgc.actions.runs import Cause
from ctxgc.actions.tagging import retag
from ctxgc.actions.writing import adopt_policy, note_size, run_plan, writing
from ctxgc.engine.layout import lay_out
from ctxgc.engine.limits import checked_budget
from ctxgc.engine.policy import DEFAULT_POLICY, read_policy
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.scrubbing import scrub, scrub_own
from ctxgc.formats.render import count_tools
from ctxgc.formats.values import Json
from ctxgc.llm.catalogue import find_model
from ctxgc.models import Ban, Policy, Run, Session
from ctxgc.models.token import Owner, owning
from ctxgc.queries.heap import empty_heap, model_of
from ctxgc.queries.lookups import get_policy, get_session
from ctxgc.queries.purge.bans import TRACE_FIELDS
from ctxgc.queries.purge.screen import banned_strings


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

    def over(self, other: "Setup") -> "Setup":
        """These settings, with the other's where these have none."""
        own = {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}
        return replace(other, **own)


def screened_setup(setup: Setup, strings: Finder) -> Setup:
    """Without the strings that have been purged."""
    if not strings.traces:
        return setup
    return replace(setup, title=scrub_own(setup.title, strings), tools=scrub(setup.tools, strings))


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
    """`fields` are the columns that only a session's maker sets, such as its key and parent."""
    parent = fields.get("parent")
    parent_id = parent.id if parent else parent_with(owner, fields.get("parent_key"))
    setup = screened_setup(setup, banned_strings(parent_id))
    session = new_session(owner, setup, get_policy(setup.policy or DEFAULT_POLICY), **fields)
    heap = empty_heap(session)
    note_size(session, heap, lay_out(heap))
    session.save(force_insert=True)
    if parent_id:
        inherit_bans(session, parent_id)
    return session


def inherit_bans(child: Session, parent_id: str) -> None:
    """What was purged from a session is kept out of its branches and sub-agents too."""
    bans = Ban.objects.filter(session=parent_id).exclude(purge__bans__session=child)
    if child.relation != Session.Relation.BRANCH:
        bans = bans.filter(kind=Ban.Kind.STRING)
    rows = bans.values("purge_id", "kind", *TRACE_FIELDS)
    Ban.objects.bulk_create((Ban(session=child, **row) for row in rows), batch_size=100)


def new_session(owner: Owner, setup: Setup, policy: Policy, **fields: Any) -> Session:
    """One that is not stored yet. `policy` is the one that the setup names."""
    session = Session(**owning(owner), policy=policy, **fields)
    _set_model(session, "")
    _assign(session, replace(setup, policy=None))
    session.settings = {**policy.settings, **session.overrides}
    return session


def configure(session_id: str, setup: Setup, actor: Actor) -> Run | None:
    with writing(session_id) as session:
        if setup.budget is not None and (setup.budget or None) != session.budget:
            session.ceiling = 0  # a person who sets a budget may know better
        adopted = reconfigure(session, setup, actor)
        return adopted or run_plan(session, Cause(Run.Kind.SETTINGS, actor))


@transaction.atomic
def configure_and_tag(
    session_id: str, setup: Setup, tags: Sequence[str] | None, actor: Actor
) -> Run | None:
    """Both or neither. The `tags`, if there are any to give, replace the session's."""
    if tags is not None:
        retag(session_id, add=tags, remove=get_session(session_id).tags)
    return configure(session_id, setup, actor)


def lift_ceiling(session_id: str, actor: Actor) -> Run | None:
    """Forgets the limit that was learnt from an overflow error."""
    with writing(session_id) as session:
        session.ceiling = 0
        return run_plan(session, Cause(Run.Kind.SETTINGS, actor))


def switch_policy(session_id: str, name: str, actor: Actor) -> bool:
    """Whether it had another."""
    if get_session(session_id).policy.name == name:
        return False
    configure(session_id, Setup(policy=name), actor)
    return True


def reconfigure(session: Session, setup: Setup, actor: Actor) -> Run | None:
    """Changes a session that is locked. The caller still has to collect if that is due."""
    tools, meter = session.tools, model_of(session).meter
    if setup.title or (setup.tools and setup.tools != tools):
        setup = screened_setup(setup, banned_strings(session.id))
    _assign(session, setup)
    if {**session.policy.settings, **session.overrides} != session.settings:
        session.review_at = timezone.now()
    if model_of(session).meter != meter:
        recount(session)
    return adopt_policy(session, actor, rewritten=session.tools != tools)


def _assign(session: Session, setup: Setup) -> None:
    if setup.title is not None:
        session.title = setup.title
    if setup.policy is not None:
        session.policy = get_policy(setup.policy)
    if setup.overrides is not None:
        session.overrides = dict(setup.overrides)
    read_policy(session.policy.settings, session.overrides)
    if setup.budget is not None:
        session.budget = checked_budget(setup.budget) if setup.budget else None
    if setup.model is not None and setup.model != session.model:
        _set_model(session, setup.model)
    if setup.tools is not None:
        session.tools = list(setup.tools)
    if setup.reply_tokens is not None:
        session.reply_tokens = setup.reply_tokens
    if setup.tools is not None or setup.model is not None:
        session.tool_tokens = count_tools(session.tools, model_of(session).meter)


def _set_model(session: Session, name: str) -> None:
    model = find_model(name)
    session.model, session.window, session.exact = name, model.window, model.exact
    session.encoding, session.scale = model.meter.encoding, model.meter.scale
    session.calibration, session.ceiling = 1.0, 0
