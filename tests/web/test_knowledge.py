import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.models import Policy
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import add, assistant, body, call, result, rounds, sent_text, system, user
from tests.purge.scanning import SECRET, assert_gone, purge_string
from tests.web.pages import HTMX, url, words

OPERATOR = Actor("olga")
TODOS = [{"content": "Mend the parser", "status": "pending"}]
HISTORY = [
    system("Be brief."),
    user("Look after the shop."),
    assistant("I will."),
    user("Never refund twice. <b>Ever.</b>"),
    assistant(None, call("r", "refund", order_id="A17")),
    result("r", '{"status": "declined"}'),
    assistant(None, call("t", "TodoWrite", todos=TODOS)),
    result("t", "Saved."),
    assistant("The refund was declined."),
    user("Now mend the parser."),
    *rounds(60),
]


def known(client, session, page=""):
    knowledge = client.get(url(session, page)).context["knowledge"]
    return {
        section.anchor: [
            (f"{item.label} {item.text}".strip(), item.presence) for item in section.items
        ]
        for section in knowledge.sections
    }


def post_rule(client, session, kind, text, **more):
    response = client.post(
        url(session, "rules/"), {"kind": kind, "text": text, **more}, headers=HTMX
    )
    session.refresh_from_db()
    return response


@pytest.mark.parametrize("page", ["", "knowledge/", "knowledge/?glance"])
def test_each_item_says_whether_the_next_payload_has_it(console, new_session, page):
    session = new_session(*HISTORY, budget=3_000)
    assert known(console, session, page) == {
        "request": [("Now mend the parser.", "whole")],
        "instructions": [
            ("Never refund twice. <b>Ever.</b>", "noted"),
            ("Look after the shop.", "whole"),
        ],
        "plan": [("TodoWrite Mend the parser\npending", "whole")],
        "done": [('refund order_id=A17 output "status: declined"', "noted")],
    }
    response = console.get(url(session, page))
    assert "Pending Mend the parser In the payload" in words(response)
    assert "<b>Ever." not in response.text


def test_what_another_policy_has_dropped_is_shown_as_absent_until_it_is_pinned(
    console, new_session
):
    session = new_session(*HISTORY, budget=3_000, policy="threshold")
    item = console.get(url(session)).context["knowledge"].sections[1].items[0]
    assert (item.presence, "Never refund" in sent_text(session)) == ("absent", False)
    console.post(url(session, "state/"), {"part": item.parts, "state": "PINNED"})
    assert known(console, session)["instructions"][0][1] == "whole"
    assert "Never refund" in sent_text(session)


def test_what_was_pruned_is_not_listed(console, new_session):
    session = new_session(*HISTORY, budget=3_000)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[4])
    assert known(console, session)["instructions"] == [("Look after the shop.", "whole")]


def test_an_empty_session_and_a_viewer_get_the_panel_without_controls(viewer, new_session):
    text = words(viewer.get(url(new_session())))
    assert "Nobody has asked for anything yet" in text
    assert "Add note" not in text


def test_a_note_is_in_every_payload_until_it_is_removed_or_undone(console, collected):
    post_rule(console, collected, "standing_notes", " Never deploy\non a Friday. ")
    add(collected, *rounds(30, start=40))
    assert collected.payload_tokens <= 3_000
    assert "- Never deploy on a Friday." in str(body(collected, Dialect.ANTHROPIC)["system"])
    post_rule(console, collected, "standing_notes", "Never deploy on a Friday.", remove="1")
    assert ("Friday" in sent_text(collected), "standing_notes" in collected.overrides) == (
        False,
        False,
    )
    undo(collected.id, OPERATOR)
    assert "Friday" in sent_text(collected)


def test_a_policys_note_reaches_sessions_that_have_their_own(console, small, new_session):
    other = new_session(user("Hi."), standing_notes=["Speak French."])
    post_rule(console, small, "standing_notes", "Be kind.", scope="policy")
    add(other, assistant("Salut."))
    assert ("Be kind." in sent_text(small), small.overrides) == (True, {})
    assert "- Be kind.\n- Speak French." in sent_text(other)
    post_rule(console, small, "standing_notes", "Be kind.", scope="policy", remove="1")
    assert Policy.objects.get(name="tracing").settings == {}
    assert "Be kind." not in sent_text(small)


def test_a_purge_takes_a_string_out_of_notes_and_keeps_it_out(console, small):
    post_rule(console, small, "standing_notes", f"Use {SECRET} here.")
    post_rule(console, small, "standing_notes", f"Use {SECRET} there.", scope="policy")
    purge_string()
    post_rule(console, small, "standing_notes", f"Use {SECRET} again.")
    assert_gone()
    assert sent_text(small).count("[purged]") == 3


def test_a_policys_note_does_not_bring_back_what_was_purged_from_one_session(console, small):
    post_rule(console, small, "standing_notes", f"Use {SECRET} there.", scope="policy")
    purge_string(session=small)
    add(small, user("Go on."))
    assert "Use [purged] there." in sent_text(small)
    assert SECRET not in sent_text(small)


def test_a_rule_brings_back_the_calls_that_it_keeps(console, new_session):
    lookup = [assistant(None, call("x", "get_rates")), result("x", "The rate is low today. " * 40)]
    session = new_session(user("Go."), *lookup, *rounds(14), budget=3_000, keep_last_n_messages=2)
    assert sent_text(session).count("The rate is low") < 40
    assert "Added the rule" in post_rule(console, session, "keep_always", "get_rates").text
    assert sent_text(session).count("The rate is low") == 40
    add(session, *rounds(40, start=14))
    assert sent_text(session).count("The rate is low") == 40


def test_a_rule_adds_to_the_default_list_and_leaves_no_override_behind(console, small):
    post_rule(console, small, "read_only", "peek")
    assert {"peek", "grep"} <= set(small.settings["read_only"])
    assert "Treat as only reading: peek" in words(console.get(url(small)))
    post_rule(console, small, "read_only", "peek", remove="1")
    assert small.overrides == {}


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("standing_notes", " ", "Write a note"),
        ("standing_notes", "x" * 2_001, "at most 2,000"),
        ("endpoint", "mine", "kind"),
    ],
)
def test_a_bad_rule_is_refused(console, small, kind, text, cause):
    response = post_rule(console, small, kind, text)
    assert (response.status_code, cause in words(response), small.overrides) == (400, True, {})
