from tests.build import add, assistant, call, chat, result, rounds, summarize, user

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
]


def summary_of(new_session, *history, **settings):
    session = new_session(*history, keep_last_n_messages=0, **settings)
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
        new_session, *STORY[:2], *asked, *rounds(1), trim_tokens_to_summarize=250
    ).summary.text
    quoted = [n for n in range(18) if f"T-{n}00, before" in text]
    assert 0 < len(quoted) < 18
    assert all(f"T-{n}00 works now" in text for n in quoted)
