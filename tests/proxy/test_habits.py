"""One conversation is one session, however its client resends it."""

import json
from copy import deepcopy

import pytest

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.imports.exports import export_to_file
from ctxgc.models import Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.search import SearchFilters, search
from ctxgc.search.recall import recall
from ctxgc.sessions.collect import collect
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, assistant, sent_text, summarize, user
from tests.histories import IMAGE_URL
from tests.proxy.agents import Agent, mark

CONTINUED = "This session is being continued from a previous conversation. "
KEYS = [{}, {"x_ctxgc_session": "k"}, {"x_claude_code_session_id": "0b1f"}]


@pytest.fixture
def token(owner):
    yield create_token(owner, "bot", "agent")[0]
    for session in Session.objects.all():
        assert check_session(session.id) == []


@pytest.fixture(params=KEYS, ids=["no key", "key", "client's id"])
def agent(request, token):
    return Agent(token, x_ctxgc_budget=4000, **request.param)


@pytest.fixture
def keyed(token):
    return Agent(token, x_ctxgc_budget=4000, x_ctxgc_session="k")


def pin(agent, message, state=State.PINNED):
    set_state(agent.session.id, state, OPERATOR, part_ids=[agent.part(message).number])


def exported(session):
    return export_json(session, Dialect.OPENAI)["messages"][1:]


def found(agent, message, **filters):
    return len(search(mark(message), agent.session, SearchFilters(**filters)).hits)


def with_default(reply):
    reply = deepcopy(reply)
    function = reply["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(json.loads(function["arguments"]) | {"replace_all": False})
    return reply


def test_a_call_that_comes_back_with_defaults_is_a_revision(agent):
    for _ in range(4):
        agent.step()
        assert agent.sent == agent.body
        agent.messages[-2] = with_default(agent.messages[-2])
    agent.ask(None)
    session = Session.objects.get()
    assert (exported(session), session.message_count) == (agent.messages, 10)
    assert "replace_all" not in session.parts.filter(kind="tool_call")[0].revisions.get().text


@pytest.mark.parametrize("role", ["user", "system"])
def test_a_passing_reminder_leaves_the_collected_start_alone(agent, role):
    agent.work(20)
    collect(agent.session.id, OPERATOR)
    for n in range(3):
        before = agent.sent["messages"][:-1] if n else []
        reminder = {"role": role, "content": f"Reminder {n}."}
        agent.step(messages=[*agent.messages, reminder])
        assert agent.sent["messages"][: len(before)] == before
        assert agent.sent_text.count("Reminder") == 1
    assert "Reminder 1" not in str(exported(Session.objects.get()))


def test_a_retry_with_another_reply_replaces_the_first(agent):
    agent.work(20)
    agent.ask(first := agent.call()[0])
    asked = agent.sent
    agent.step()
    assert agent.sent == asked
    agent.step()
    session = Session.objects.get()
    assert mark(first) not in agent.sent_text + str(exported(session))
    assert mark(first) in export_to_file(session.id, "archive").read().decode()


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("chosen", range(4))
def test_the_best_of_four_is_the_one_that_the_client_sends_back(agent, at_once, chosen):
    agent.work(2)
    for _ in range(2):
        tries = [agent.call() for _ in range(4)]
        forwards = (agent.prepare() for _ in tries)
        for forward, (reply, _) in zip(list(forwards) if at_once else forwards, tries, strict=True):
            agent.answer(forward, reply)
            assert agent.sent == agent.body
        agent.messages += tries[chosen]
    agent.ask(None)
    session = Session.objects.get()
    assert (agent.sent, exported(session)) == (agent.body, agent.messages)
    assert session.message_count == 1 + len(agent.messages) + 2 * 3


def test_a_late_reply_to_an_old_request_changes_nothing(keyed):
    keyed.work(2)
    slow, late = keyed.prepare(), keyed.call()[0]
    keyed.work(3)
    before = sent_text(keyed.session)
    assert sent_text(keyed.answer(slow, late)) == before
    assert keyed.part(late).reason == "replaced"


@pytest.mark.parametrize("opening", [0, 1])
def test_pins_and_recall_reach_past_a_sliding_window(agent, opening):
    (_, pinned), (_, trimmed), (_, later) = agent.work(3)
    agent.step()
    pin(agent, pinned)
    for _ in range(6):
        agent.step(messages=[*agent.messages[:opening], *agent.messages[-4:]])
    session = Session.objects.get()
    assert (mark(pinned) in agent.sent_text, mark(trimmed) in agent.sent_text) == (True, False)
    assert trimmed["content"] in recall(session, [agent.part(trimmed).number])
    assert (found(agent, trimmed, replaced=False), exported(session)) == (1, agent.messages[:-1])
    pin(agent, later)
    pin(agent, pinned, State.AUTO)
    collect(session.id, OPERATOR)
    agent.step(messages=[*agent.messages[:opening], *agent.messages[-4:]])
    assert (mark(later) in agent.sent_text, mark(pinned) in agent.sent_text) == (True, False)


def test_screenshots_that_the_client_clears_are_stored_once_and_come_back_with_a_pin(agent):
    shots = []
    for _ in range(6):
        reply, said = agent.chat()
        shots.append(user([{"type": "text", "text": said["content"]}, IMAGE_URL]))
        for old in shots[:-3]:
            old["content"][1:] = [{"type": "text", "text": "[removed]"}]
        agent.step((reply, shots[-1]))
        assert agent.sent == agent.body
    session = Session.objects.get()
    assert session.message_count == len(agent.messages)
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[agent.part(shots[0]).number + 1])
    agent.ask(None)
    assert agent.sent["messages"][3]["content"][1] == IMAGE_URL


def test_a_cleared_result_is_recalled_and_no_collection_brings_it_back(agent):
    (_, pinned), (_, cleared) = deepcopy(agent.work(2))
    agent.work(2)
    pin(agent, pinned)
    agent.messages[2]["content"] = agent.messages[4]["content"] = "[Old result cleared]"
    agent.step()
    assert agent.sent_text.count("[Old result cleared]") == 1
    assert cleared["content"] in recall(agent.session, [agent.part(cleared).number])
    for _ in range(15):
        agent.step()
        assert pinned["content"] in agent.sent_text
        assert cleared["content"] not in agent.sent_text
    assert Session.objects.count() == 1


@pytest.mark.parametrize("kept", [0, 4])
def test_a_clients_compaction_keeps_the_pins_and_the_search(agent, kept):
    (_, pinned), (_, old), *_, (_, recent) = agent.work(6)
    agent.ask(summary := assistant(agent.text(120)), [*agent.messages, user("Summarize.")])
    pin(agent, pinned)
    pin(agent, recent)
    tail = agent.messages[-kept:] if kept else []
    agent.messages = [user(CONTINUED + summary["content"]), *tail]
    agent.work(2)
    session = Session.objects.get()
    assert [agent.sent_text.count(mark(each)) for each in (pinned, old, recent)] == [1, 0, 1]
    assert (found(agent, old, replaced=False), found(agent, recent, replaced=False)) == (1, 1)
    assert session.runs.filter(kind="compaction").count() == 1


def test_a_reordered_history_goes_out_and_exports_in_the_clients_order(agent):
    for _ in range(5):
        agent.step()
        agent.messages[1:] = [*agent.messages[3:-2], *agent.messages[1:3], *agent.messages[-2:]]
        agent.messages = list({mark(each): each for each in agent.messages}.values())
        agent.ask(None)
        assert agent.sent == agent.body
    session = Session.objects.get()
    assert (exported(session), session.message_count) == (agent.messages, 12)


def test_what_the_person_edited_away_is_for_operators_only(agent):
    agent.step(agent.chat())
    _, asked = agent.step(agent.chat())
    _, paid = agent.step(agent.call("issue_refund"))
    agent.work(20)
    summarize(agent.session)
    pin(agent, asked)
    agent.messages[4:] = [user(agent.text(12))]
    agent.step()
    assert agent.sent["messages"][-1] == agent.messages[4]
    assert "issue_refund" in agent.sent_text
    agent.work(20)
    session = Session.objects.get()
    summarize(session)
    assert mark(asked) not in agent.sent_text + session.summary.text + str(exported(session))
    assert "issue_refund" in agent.sent_text
    assert (found(agent, asked), found(agent, asked, replaced=False)) == (1, 0)
    for refused in (lambda: pin(agent, paid), lambda: recall(session, [agent.part(asked).number])):
        with pytest.raises(Refused, match="replaced"):
            refused()


def test_an_edited_first_message_is_no_compaction(keyed):
    (_, pinned), *_ = keyed.work(4)
    pin(keyed, pinned)
    keyed.messages = [user("Please summarize my notes.")]
    keyed.step()
    assert (keyed.sent, Session.objects.count()) == (keyed.body, 1)


def test_undo_passes_over_trimming_and_brings_back_nothing_that_was_trimmed(keyed):
    (_, first), *_ = keyed.work(9)
    run = collect(keyed.session.id, OPERATOR, budget=1500)
    keyed.headers.pop("x-ctxgc-budget")
    keyed.ask(None, keyed.messages[3:-2])
    assert undo(keyed.session.id, OPERATOR).undoes == run
    assert mark(first) not in sent_text(keyed.session)


def test_earlier_payloads_are_rebuilt_as_they_were_sent(keyed):
    payloads = {}
    for n in range(16):
        for _ in range(2):
            keyed.ask((exchange := keyed.call())[0], keyed.messages[-12:])
        payloads[keyed.session.last_assistant] = keyed.sent["messages"]
        keyed.messages += [with_default(exchange[0]) if n % 2 else exchange[0], exchange[1]]
    for id, sent in payloads.items():
        assert earlier_payload(keyed.session.id, id).render()["messages"] == sent


def test_a_sub_agent_is_a_child_with_the_settings_and_none_of_the_text(token):
    main = Agent(token, x_claude_code_session_id="s", x_ctxgc_budget=4000)
    main.work(20)
    summarize(main.session)
    helper = Agent(token, marks=900, x_claude_code_session_id="s", x_claude_code_agent_id="a")
    helper.work(2)
    main.step()
    child = helper.session
    assert (child.parent, child.relation, child.budget) == (main.session, "subagent", 4000)
    assert (helper.sent, Session.objects.count()) == (helper.body, 2)


def test_opencodes_call_for_a_title_quotes_the_task_and_is_a_side_call(token):
    agent = Agent(token, x_opencode_session_id="ses_1")
    title = Agent(token, x_opencode_session_id="ses_1")
    title.system, title.tools = "Write a title.", []
    title.messages = [user("Generate a title:"), *agent.messages]
    for _ in range(2):
        title.ask(assistant("A title"))
        assert title.sent == title.body
        agent.step()
    assert (Session.objects.get().message_count, agent.session.run_count) == (5, 0)
    child = Agent(token, marks=50, x_opencode_session_id="2", x_opencode_parent_session_id="ses_1")
    assert child.ask(assistant("Done.")).parent == agent.session


@pytest.mark.parametrize("first", [False, True])
def test_a_call_for_a_title_makes_no_session_and_disturbs_none(keyed, token, first):
    side = Agent(token, marks=900, x_ctxgc_session="k")
    side.system, side.tools = "Write a title.", []
    if first:
        side.ask(assistant("A title"))
    keyed.work(2)
    before = Session.objects.values().get()
    assert side.ask(assistant("A title")) == keyed.session
    assert (side.sent, Session.objects.values().get()) == (side.body, before)
    assert keyed.session.title.startswith("M1x")


def test_an_auxiliary_request_is_collected_and_not_stored(keyed):
    keyed.work(20)
    before, asked = Session.objects.values().get(), [*keyed.messages, user("Suggest a prompt.")]
    keyed.ask(assistant("Run the tests"), asked, x_claude_code_request_class="auxiliary")
    assert keyed.sent["messages"][-3:] == asked[-3:]
    assert len(keyed.sent["messages"]) < len(asked)
    assert Session.objects.values().get() == before


@pytest.mark.parametrize("old", [{}, {"x_claude_code_session_id": "old"}])
def test_a_conversation_that_is_resumed_under_a_new_id_keeps_its_session(token, old):
    agent = Agent(token, **old)
    agent.work(2)
    agent.headers = {"x-claude-code-session-id": "new"}
    agent.work(2)
    assert Session.objects.get().key == "client:new"


def test_strangers_whose_calls_have_the_same_id_stay_apart(token):
    alice, bob = Agent(token), Agent(token)
    for agent, name in ((alice, "Alice"), (bob, "Bob")):
        reply, output = agent.call()
        reply["tool_calls"][0] |= {"id": "call_1"}
        reply["tool_calls"][0]["function"]["arguments"] = json.dumps({"who": name})
        agent.ask(reply)
        agent.messages += [with_default(reply), output | {"tool_call_id": "call_1"}]
    pin(alice, alice.messages[1])
    alices = alice.session
    before = list(alices.parts.values())
    bob.ask(None)
    assert (bob.sent, list(alices.parts.values())) == (bob.body, before)
