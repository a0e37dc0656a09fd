"""Editing a part. Payloads use the new text; the history keeps every earlier one."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from django.db.models import F

from ctxgc.engine.hints import hint_for
from ctxgc.engine.policy import UNLIMITED
from ctxgc.engine.reasoning import locked_part_ids
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.engine.values import Kind
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.models import Message, Part, Revision, Run, Session
from ctxgc.models.log import MAX_DEPTH_PREFIX
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import load_messages, model_of
from ctxgc.sessions.heap_cache import cached_heap
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import find_parts, without_replaced
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.sharing import own_content
from ctxgc.sessions.writing import run_plan, run_with_withdrawal, writing


def edit_part(session_id: str, part_id: int, text: str, actor: Actor, note: str = "") -> Run | None:
    with writing(session_id, touch=False) as session:
        screen = hooks.screen(session.id)
        without_replaced(session, [part_id])
        (text,), note = screen.scrub_texts([text]), screen.scrub_label(note)
        cause = Cause(Run.Kind.EDIT, actor, note, tokens_before=session.payload_tokens)
        return revise(session, {part_id: text}, cause)


def set_max_depth(session_id: str, part_id: int, max_depth: int | None, actor: Actor) -> Run | None:
    """Gives a part, and its group, a max depth of its own; None leaves it to the policy."""
    if max_depth is not None and not UNLIMITED <= max_depth <= 1_000_000:
        raise BadInput(f"must be 0 to 1,000,000, or {UNLIMITED} for unlimited", "max depth")
    with writing(session_id, touch=False) as session:
        group = session.parts.filter(number__in=find_parts(session, part_ids=[part_id]))
        if (before := group.values_list("max_depth", flat=True).get(number=part_id)) == max_depth:
            return None
        group.update(max_depth=max_depth)
        changes = {f"{MAX_DEPTH_PREFIX}{part_id}": [before, max_depth]}
        return run_plan(session, Cause(Run.Kind.SETTINGS, actor, settings_changed=changes))


def revise(session: Session, texts: Mapping[int, str], cause: Cause) -> Run | None:
    """Edits parts of a session that is locked."""
    find_parts(session, part_ids=texts)  # refuses an id that no part has
    rows = session.parts.filter(number__in=texts)
    if not (parts := [p for p in rows if p.text != replace_surrogates(texts[p.number])]):
        return None
    signed = locked_part_ids(cached_heap(session))
    old = {part.id: part for message in load_messages(rows) for part in message.parts}
    replaced = [replace_text(session, p, _checked(p, texts[p.number], signed)) for p in parts]
    edited = [old[part.number] for part in parts]
    run = run_with_withdrawal(session, cause, (part.id for part in edited), edited=edited)
    return run and keep_revisions(run, replaced)


def replace_text(session: Session, part: Part, text: str) -> Revision:
    """Gives the part a new text, and returns the old one for `keep_revisions`."""
    old = Revision(part=part, number=part.revision, text=part.text)
    own_content(session, part.message_id)
    group = session.parts.filter(group=part.group)
    values = {p.id: p for message in load_messages(group) for p in message.parts}
    edited = values[part.number] = replace(values[part.number], text=text)
    tokens = model_of(session).meter.count_part(edited)
    growth = tokens - part.tokens
    group.filter(id=part.id).update(text=text, tokens=tokens, revision=part.revision + 1)
    hooks.reindex_part(session, part, text)
    for value in values.values():
        call = values[value.group] if value.group != value.id else None
        group.filter(number=value.id).update(hint=hint_for(value, call))
    Message.objects.filter(id=part.message_id).update(tokens=F("tokens") + growth)
    session.history_tokens += growth
    return old


def keep_revisions(run: Run, replaced: Iterable[Revision]) -> Run:
    for revision in replaced:
        revision.replaced_by = run
        revision.save()
    return run


def _checked(part: Part, text: str, signed: frozenset[int]) -> str:
    if part.seal or part.number in signed:
        raise Refused(f"part {part.number} is signed, and the provider would reject a change")
    if part.kind in (Kind.BLOB, Kind.OPAQUE):
        raise Refused(f"part {part.number} is not text; prune it instead")
    if part.kind != Kind.TOOL_CALL:
        return replace_surrogates(text)
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict) or (
        "custom" in part.fields and list(arguments) != ["input"]
    ):
        raise BadInput("a tool call's arguments must be a JSON object", f"part {part.number}")
    clean = sanitize_json(arguments)
    return text if clean == arguments else json.dumps(clean, ensure_ascii=False)
