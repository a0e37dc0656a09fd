import json
from dataclasses import replace

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.formats import conversations
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.formats.values import CompactionEvent
from ctxgc.imports.files import Importer, ImportProblem, import_sources
from ctxgc.models import Session
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.setup import Setup
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, part, sent, system, user

OKS = [user("ok"), assistant("ok"), user("ok")]


@pytest.fixture
def load(owner, tmp_path):
    def load(content, name="log.json", **setup):
        path = tmp_path / name
        path.write_text(json.dumps(content))
        return list(
            import_sources(
                unpack_file(InputFile("log", path.name), path),
                Importer(owner, OPERATOR, Setup(**setup)),
            )
        )

    return load


def test_importing_again_adds_only_what_is_new_and_real_repeats_survive(load):
    imports = [load(history)[0] for history in (OKS, OKS, [*OKS, *OKS[1:]], OKS)]
    assert [imported.added for imported in imports] == [3, 0, 2, 0]
    assert Session.objects.get().message_count == 5


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("field", ["name", "reasoning_content", "unheard_of"])
def test_a_file_that_differs_in_one_field_is_another_conversation(load, place, field):
    for extra in ({field: "Alice"}, {field: "Bob"}, {}):
        history = [message | extra if n == place else message for n, message in enumerate(OKS)]
        first, again = load(history)[0], load(history)[0]
        assert (first.added, again.added, again.session) == (3, 0, first.session)
        assert export_json(first.session, Dialect.OPENAI)["messages"] == history


def test_two_equal_conversations_in_one_file_stay_two(load):
    for _ in range(2):
        load([{"messages": OKS}, {"messages": OKS}])
    assert Session.objects.count() == 2


def test_a_conversation_under_another_name_is_reported_and_not_added(load):
    (first,) = load([system("Be kind."), *OKS])
    again, report = load([system("Be kind."), *OKS], "log (1).json")
    assert (again.session, again.added, Session.objects.count()) == (first.session, 0, 1)
    assert first.session.id in report.reason
    assert (report.failed, report.partial) == (False, False)


def test_equal_conversations_in_a_copy_each_need_a_session_of_their_own(load):
    load([{"messages": OKS}])
    for name in ("copy.json", "copy.json", "third.json"):
        results = load([{"messages": OKS}] * 2, name)
        sessions = {each.session for each in results if not isinstance(each, ImportProblem)}
        assert len(sessions) == Session.objects.count() == 2


@pytest.mark.parametrize(
    ("content", "setup"),
    [
        ([system("Be brief."), *OKS], {}),
        (OKS, {}),
        ([system("Be kind."), OKS[0], OKS[1] | {"reasoning_content": "Hm."}, OKS[2]], {}),
        ({"messages": [system("Be kind."), *OKS], "reward": 1}, {}),
        ([system("Be kind."), *OKS], {"budget": 5000}),
        ([system("Be kind."), *OKS, assistant("More")], {}),
    ],
    ids=["system text", "no system text", "reasoning", "field", "budget", "longer"],
)
def test_a_copy_that_differs_is_kept_and_reported_once(load, content, setup):
    (first,) = load([system("Be kind."), *OKS])
    second, report = load(content, "copy.json", **setup)
    assert second.session != first.session
    assert first.session.id in report.reason
    assert [each.added for each in load(content, "copy.json", **setup)] == [0]


def test_a_shorter_copy_under_another_name_is_reported_and_not_added(load):
    whole = [system("Be kind."), *OKS, assistant("More")]
    (first,) = load(whole)
    short, report, again, _ = load([{"messages": whole[:3]}, {"messages": whole}], "copy.json")
    assert (short.session, short.added, again.session) == (first.session, 0, first.session)
    assert report.reason == f"it is the start of session {first.session.id}; not added again"
    other, report = load([system("Be brief."), *OKS], "other.json")
    assert (other.added, report.reason.endswith("both are kept")) == (4, True)


def test_a_conversation_and_its_start_in_one_file_stay_two(load):
    assert [each.added for each in load([{"messages": OKS}, {"messages": OKS[:2]}])] == [3, 2]


def test_a_shared_opening_or_another_id_is_no_copy(load):
    load(OKS[:1], "a.json")
    assert [each.added for each in load(OKS, "b.json")] == [3]
    assert [each.added for each in load({"id": "c", "messages": OKS}, "c.json")] == [3]


def test_conversations_keep_their_sessions_when_others_are_put_before_them(load):
    before = [each.session for each in load([{"messages": OKS}, {"messages": OKS}])]
    after = load([{"messages": [user("New")]}, *[{"messages": OKS}] * 3])
    assert [each.added for each in after] == [1, 0, 0, 3]
    assert [each.session for each in after[1:3]] == before


def test_a_log_that_held_only_system_text_grows_in_its_session(load):
    imports = [load([system("Be kind."), *said])[0] for said in ([], OKS, OKS)]
    assert [each.added for each in imports] == [1, 3, 0]
    assert Session.objects.count() == 1


def test_one_id_twice_in_a_file_is_one_session(load):
    imports = load([{"id": "a", "messages": OKS[:1]}, {"id": "a", "messages": OKS}])
    assert [each.added for each in imports] == [1, 2]
    assert Session.objects.get().message_count == 3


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
    assert export_json(session, Dialect.ANTHROPIC) == request
    assert (session.window, session.reply_tokens, session.exact) == (200_000, 2000, False)


def test_a_damaged_conversation_is_reported_and_mending_it_adds_only_that_one(load):
    unread, imported = load([{"messages": [{"role": "wizard"}]}, {"messages": OKS}])
    assert (unread.where, unread.failed, imported.added) == ("log, item 1, message 1", False, 3)
    again = load([{"messages": [user("Hello")]}, {"messages": OKS}])
    assert [each.added for each in again] == [1, 0]


def test_a_file_of_which_nothing_can_be_read_fails_once(load):
    (unread,) = load([{"messages": [{"role": "wizard"}]}] * 3)
    assert isinstance(unread, ImportProblem)
    assert unread.failed
    assert unread.reason.endswith("(and 2 more)")
    assert not Session.objects.exists()


@pytest.fixture
def foreign(monkeypatch):
    """A format whose records name their parent and their compactions."""
    read = conversations.read_records

    def with_facts(found):
        events = tuple(CompactionEvent(*event) for event in found.envelope.get("compacted", ()))
        messages = [replace(received, source={"uuid": "u-17"}) for received in found.messages]
        parent = found.envelope.get("of", "")
        return replace(found, messages=messages, events=events, parent_id=parent)

    monkeypatch.setattr(conversations, "read_records", lambda r: map(with_facts, read(r)))


@pytest.mark.parametrize("order", [1, -1])
def test_a_sub_agent_joins_its_parent_whichever_comes_first(load, foreign, order):
    for facts in [{"id": "a", "title": "A"}, {"id": "b", "title": "B", "of": "a"}][::order]:
        load({"messages": OKS, **facts})
    child = Session.objects.get(title="B")
    assert (child.parent.title, child.relation) == ("A", "subagent")


def test_two_that_name_each_other_as_parent_make_no_ring(load, foreign):
    load([{"messages": OKS, "id": "a", "of": "b"}, {"messages": OKS, "id": "b", "of": "a"}])
    assert Session.objects.filter(parent=None).count() == 1


def test_a_compaction_is_logged_once_and_shown_at_its_place(load, foreign, client, owner):
    early = {"messages": OKS, "compacted": [[2, "First note"], [3, "Second note"]]}
    late = {"messages": OKS * 2, "compacted": [*early["compacted"], [6, "Third note"]]}
    session = [load(content) for content in (early, early, late, late)][-1][0].session
    assert list(session.runs.order_by("number").values_list("at_message", flat=True)) == [2, 3, 6]
    client.force_login(owner)
    page = client.get(f"/sessions/{session.id}/").text
    marks = ['id="m2"', "First note", 'id="m3"', "Second note", 'id="m6"', "Third note"]
    assert sorted(marks, key=page.index) == marks
    assert "First note" in client.get(f"/sessions/{session.id}/runs/1/").text
    assert "u-17" in client.get(f"/sessions/{session.id}/messages/1/raw/").text


def test_a_file_that_gains_a_system_message_is_a_branch_and_each_form_finds_its_own(load):
    forms = [{"id": "a", "messages": messages} for messages in (OKS, [system("Be kind."), *OKS])]
    imports = [load(form)[0] for form in forms * 2]
    assert [imported.added for imported in imports] == [3, 4, 0, 0]
    assert export_json(imports[-1].session, Dialect.OPENAI)["messages"] == forms[1]["messages"]
