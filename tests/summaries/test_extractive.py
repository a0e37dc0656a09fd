import pytest

from ctxgc.engine.keep.summary_section import FINDINGS_LABEL
from ctxgc.summaries.editing import override
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    chat,
    filler,
    result,
    rounds,
    sent_text,
    summarize,
    user,
)

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

STORY = [
    user("Hello."),
    assistant("Hi! How can I help?"),
    user("Never push to the main branch. Please migrate the invoices table to Postgres."),
    assistant("Let me look at the schema.", call("a", "write_file", path="db/0007_invoices.sql")),
    result("a", "Error: column amount_cents does not exist"),
    assistant("The cause is a column that was renamed in March. I've migrated the invoices table."),
    user("Thanks! Now add a CSV export for order ORD-55102, which came to $1,284.50."),
    assistant("I've started on the CSV export, in a new module."),
    user("Actually, forget the CSV export."),
    assistant("I've removed the CSV export again."),
    user("Nice weather today."),
    assistant("It is."),
    user("Go on."),
]
DEBUGGING = [
    user("Find out why the export is slow."),
    assistant(
        "I can help you with that. Let me look at `export_rows` in src/export.py first.",
        call("a", path="src/export.py"),
    ),
    result("a", filler(200)),
    assistant(
        "The export is slow because `export_rows` opens a connection for each row."
        " Now I'll share one connection in src/export.py.",
        call("b", "write_file", path="src/export.py"),
    ),
    result("b", "Written."),
    assistant(
        '{\n  "reason": "It was slow because of export_rows, which is mended.",\n  "n": 2\n}'
    ),
    user("Never change the schema, because order ORD-55102 depends on it."),
    assistant("Understood."),
    user("Go on."),
    *rounds(3),
]
CAUSE = "The export is slow because `export_rows` opens a connection for each row."


def summary_of(new_session, *history, policy="threshold", **settings):
    session = new_session(*history, policy=policy, keep_last_n_messages=0, **settings)
    summarize(session)
    return session


def test_it_keeps_rules_requests_outcomes_errors_and_values_attributed_and_in_order(new_session):
    text = summary_of(new_session, *STORY, *rounds(6)).summary.text
    expected = [
        "Extractive summary",
        "[3] User: Never push to the main branch.",
        "[3] User: Please migrate the invoices table to Postgres.",
        "[4] Called: write_file(db/0007_invoices.sql)",
        "[5] Result: write_file: Error: column amount_cents does not exist",
        "I've migrated the invoices table.",
        "ORD-55102, which came to $1,284.50",
        "[9] User: Actually, forget the CSV export.",
        "[10] Assistant: I've removed the CSV export again.",
    ]
    places = [text.index(line) for line in expected]
    assert places == sorted(places)
    assert "Let me look" not in text
    assert "Thanks" not in text


def test_it_gives_the_same_text_every_time(new_session):
    assert len({summary_of(new_session, *STORY, *rounds(6)).summary.text for _ in range(2)}) == 1


def test_it_stays_within_its_size_and_a_rule_outlives_many_batches(new_session):
    session = summary_of(new_session, *STORY, trim_tokens_to_summarize=200)
    for n in range(8):
        add(session, *chat(10, 30, start=10 * n))
        summarize(session)
        assert session.summary.tokens <= 200
    assert "[3] User: Never push to the main branch." in session.summary.text


def test_a_request_is_not_quoted_without_the_reply_that_settled_it(new_session):
    asked = [
        message
        for n, thing in enumerate(["login", "search", "billing", "export", "upload", "audit"] * 3)
        for message in (
            user(f"Please fix the {thing} page, ticket T-{n}00, before the release."),
            assistant(f"Done: the {thing} page of ticket T-{n}00 works now."),
        )
    ]
    text = summary_of(
        new_session, *STORY[:2], *asked, *STORY[-3:], *rounds(1), trim_tokens_to_summarize=250
    ).summary.text
    quoted = [n for n in range(18) if f"T-{n}00, before" in text]
    assert 0 < len(quoted) < 18
    assert all(f"T-{n}00 works now" in text for n in quoted)


@pytest.mark.parametrize("policy", ["threshold", "rolling", "restart"])
def test_courtesies_and_json_are_not_quoted(new_session, policy):
    polite = [
        user("Thank you so much, that is really kind and helpful of you."),
        assistant("I can help you with reservation 4WQ150. I understand that this is frustrating."),
    ]
    text = summary_of(
        new_session, *DEBUGGING[:6], *polite, *DEBUGGING[6:], policy=policy
    ).summary.text
    assert "Never change the schema" in text
    assert not [each for each in ("Thank", "help you", "understand", '"reason"') if each in text]


def test_beside_the_note_it_keeps_findings_and_nothing_else(new_session):
    session = summary_of(new_session, *DEBUGGING, policy="tracing")
    assert session.summary.text == f"{FINDINGS_LABEL}\n- {CAUSE} (part 5)"
    assert f"## Summary of earlier messages\n{session.summary.text}" in sent_text(session)


@pytest.mark.parametrize(
    ("finding", "announcement"),
    [
        (
            "La función `export_rows` abre una conexión por cada fila.",
            " Voy a corregir export_rows en src/export.py ahora mismo.",
        ),
        (
            "函数 `export_rows` 为每一行都打开一个新的连接。",
            "接下来我来修改 src/export.py 里的这个函数。",
        ),
    ],
)
def test_a_finding_is_told_from_narration_in_other_languages(new_session, finding, announcement):
    remark = assistant(finding + announcement, call("a", path="src/export.py"))
    history = [user("?"), remark, result("a", filler(200)), *rounds(3)]
    text = summary_of(new_session, *history, policy="tracing").summary.text
    assert text == f"{FINDINGS_LABEL}\n- {finding} (part 2)"


def test_with_no_findings_there_is_no_summary_in_the_payload_and_no_warning(new_session):
    session = summary_of(new_session, user("Go."), *rounds(6), policy="tracing")
    assert session.summary.text == "No findings."
    assert "findings" not in sent_text(session)
    assert "summary" not in sent_text(session).lower()
    assert not session.last_run.concessions


def test_a_finding_in_a_reply_that_the_note_quotes_whole_is_sent_once(new_session):
    history = [user("Why?"), assistant(f"I looked. {CAUSE} That is all."), *DEBUGGING[6:]]
    session = summary_of(new_session, *history, policy="tracing")
    assert CAUSE in session.summary.text
    assert sent_text(session).count(CAUSE) == 1
    assert "## Summary" not in sent_text(session)


def test_a_sub_agents_finding_stays_marked_as_its_output(new_session):
    asked = assistant("", call("a", "Task", prompt="Look."))
    history = [user("Why?"), asked, result("a", f"I looked. {CAUSE} That is all."), *rounds(3)]
    text = summary_of(new_session, *history, policy="tracing").summary.text
    assert f"- A sub-agent's output: {CAUSE} (part " in text


def test_findings_and_handwritten_text_outlive_later_batches(new_session):
    session = summary_of(new_session, *DEBUGGING, policy="tracing")
    override(session.id, f"# Plan\nShip on Friday.\n\n{session.summary.text}", OPERATOR)
    add(session, *rounds(6, start=3))
    summarize(session)
    assert session.summary.number == 3
    assert f"messages\n### Plan\nShip on Friday.\n\n{FINDINGS_LABEL}\n- {CAUSE}" in sent_text(
        session
    )
