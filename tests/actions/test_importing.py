import json

import pytest

from ctxgc.actions.edit import edit_part
from ctxgc.actions.importing import import_file
from ctxgc.actions.sessions import Setup
from ctxgc.actions.state import set_state
from ctxgc.engine.values import Dialect, State
from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.queries.history import export
from tests.build import OPERATOR, assistant, part, sent, system, user

OKS = [user("ok"), assistant("ok"), user("ok")]


@pytest.fixture
def load(owner, tmp_path):
    def load(content):
        path = tmp_path / "log.json"
        path.write_text(json.dumps(content))
        return import_file(path, owner, OPERATOR, Setup())

    return load


def test_importing_again_adds_only_what_is_new_and_real_repeats_survive(load):
    imports = [load(history)[0] for history in (OKS, OKS, [*OKS, *OKS[1:]], OKS)]
    assert [imported.added for imported in imports] == [3, 0, 2, 0]
    assert Session.objects.get().message_count == 5


def test_two_equal_conversations_in_one_file_stay_two(load):
    for _ in range(2):
        load([{"messages": OKS}, {"messages": OKS}])
    assert Session.objects.count() == 2


def test_a_history_that_departs_becomes_a_branch_with_its_pins(load):
    (first,) = load([*OKS, assistant("A")])
    set_state(first.session.id, State.PINNED, OPERATOR, message_ids=[2, 4])
    (second,) = load([*OKS, assistant("B")])
    branch = second.session
    assert (branch.parent, branch.branched_after) == (first.session, 3)
    assert [part(branch, n).state for n in (2, 4)] == ["PINNED", "AUTO"]
    assert sent(first.session)[-1] == assistant("A")
    assert load([*OKS, assistant("A")])[0].session == first.session


def test_changed_system_text_is_a_revision_and_unchanged_text_leaves_an_edit_alone(load):
    session = load([system("It is Monday."), *OKS])[0].session
    assert load([system("It is Tuesday."), *OKS])[0].session == session
    assert sent(session)[0] == system("It is Tuesday.")
    edit_part(session.id, 1, "It is a holiday.", OPERATOR)
    load([system("It is Tuesday."), *OKS])
    assert sent(session)[0] == system("It is a holiday.")


def test_an_anthropic_request_is_exported_equal_with_all_its_fields(load):
    request = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 2000,
        "system": [{"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}],
        "messages": OKS,
        "tools": [{"name": "ls", "input_schema": {"type": "object"}}],
        "x_unknown": {"a": [1, None]},
    }
    session = load(request)[0].session
    assert export(session, Dialect.ANTHROPIC) == request
    assert (session.window, session.reply_tokens, session.exact) == (200_000, 2000, False)


def test_a_file_with_a_fault_stores_nothing(load):
    with pytest.raises(BadInput, match="conversation 2, message 1"):
        load([{"messages": OKS}, {"messages": [{"role": "wizard"}]}])
    assert not Session.objects.exists()
