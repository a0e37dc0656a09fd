from ctxgc.engine.values import State
from ctxgc.sessions.collect import collect
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    fates,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    system,
    user,
)


def play(session, messages):
    for start in range(0, len(messages), 2):
        add(session, *messages[start : start + 2])


def test_nothing_changes_until_a_trigger_holds(new_session):
    history = [system("Be careful."), user("Go."), *rounds(10)]
    session = new_session(*history, budget=4000)
    assert sent(session) == history
    assert session.run_count == 0


def test_runs_are_rare_and_go_down_to_the_low_water_mark(new_session):
    session = new_session(user("Go."), budget=6000)
    play(session, rounds(60, 150))
    runs = list(session.runs.all())
    assert 2 <= len(runs) <= 6
    assert all(0.5 * 6000 < run.tokens_after < 0.72 * 6000 for run in runs)


def test_instructions_the_task_and_an_early_rule_outlive_tool_output(new_session):
    opening = [
        system("Be careful."),
        {"role": "developer", "content": "Use tabs."},
        user("Fix it."),
    ]
    rule = user("Whatever you do, don't commit anything to the main branch.")
    session = new_session(*opening, *rounds(2), rule, budget=4000)
    play(session, rounds(40, start=2))
    assert session.run_count > 1
    assert sent(session)[:3] == opening
    assert rule["content"] in sent_text(session)


def test_the_last_messages_stay_verbatim(new_session):
    history = [user("Go."), *rounds(40)]
    assert sent(new_session(*history, budget=4000))[-10:] == history[-10:]


def test_a_repeated_result_is_kept_once(new_session):
    again = [
        m
        for n in range(6)
        for m in (assistant(None, call(f"r{n}")), result(f"r{n}", filler(300, 99)))
    ]
    session = new_session(
        user("Go."), *rounds(12), *again, *rounds(1, start=50), budget=3500, keep_last_n_messages=2
    )
    assert sent_text(session).count(filler(300, 99)) == 1
    assert session.parts.filter(reason="repeated").exists()


def test_output_in_user_messages_is_not_taken_for_what_a_person_typed(new_session):
    def step(n):
        return [
            assistant(f"```bash\ncat {n}.txt\n```"),
            user(f"<output>\n{filler(200, n)}\n</output>"),
        ]

    typed = [assistant("Anything else?"), user(filler(200, 77))]
    later = [message for n in range(25) for message in step(n)]
    session = new_session(user("Go."), *typed, *later, budget=3000, keep_last_n_messages=2)
    assert filler(200, 77) in sent_text(session)
    assert filler(200, 1) not in sent_text(session)


def test_a_stub_names_the_tool_its_target_and_the_part(new_session):
    edits = [assistant(filler(60, n), call(f"c{n}", path=f"src/m{n}.py")) for n in range(12)]
    history = [
        m for n, edit in enumerate(edits) for m in (edit, result(f"c{n}", filler(900, 50 + n)))
    ]
    session = new_session(user("Go."), *history, budget=4000, keep_last_n_messages=2)
    masked = session.parts.filter(fate="masked").first()
    target = part(session, masked.group).text.split('"')[3]
    assert masked.stub == f"[part {masked.number} masked: read_file({target}) → 75 lines]"
    assert masked.stub in sent_text(session)


def test_a_fresh_result_survives_the_run_that_follows_it(new_session):
    session = new_session(user("Go."), *rounds(15), budget=4000)
    add(session, assistant(None, call("f")), result("f", filler(600, 98)))
    add(session, *rounds(2, start=20))
    assert session.run_count
    assert filler(600, 98) in sent_text(session)


def test_a_result_larger_than_the_window_keeps_head_tail_and_its_id(new_session):
    log = f"FIRST LINE\n{filler(50_000)}\nLAST LINE"
    session = new_session(user("Go."), assistant(None, call("a")), result("a", log), window=8000)
    clipped = sent(session)[-1]["content"]
    assert clipped.startswith("FIRST LINE")
    assert clipped.endswith("LAST LINE")
    assert "part 3 clipped" in clipped
    assert next_payload(session.id).payload.tokens <= 8000 - 1600


def test_the_ledger_carries_names_that_left_within_a_tenth_of_the_budget(new_session):
    session = new_session(user("Go."), budget=3000, keep_last_n_messages=2)
    add(session, assistant(None, call("i")), result("i", f"INV-20931 for $1,284.50\n{filler(900)}"))
    play(session, rounds(20))
    ledger = session.last_run.ledger
    assert fates(session)[3] != "live"
    assert "INV-20931" in ledger.text
    assert "$1,284.50" in ledger.text
    assert "src/module_19.py" not in ledger.text
    assert ledger.tokens <= 300
    assert ledger.text in sent_text(session)


def test_a_pruned_part_leaves_the_ledger_and_does_not_return(new_session):
    leak = [assistant(None, call("i")), result("i", f"key_8f3a91c2\n{filler(1500)}")]
    session = new_session(user("Go."), *leak, *rounds(8), budget=3000, keep_last_n_messages=2)
    assert "key_8f3a91c2" in sent_text(session)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert "key_8f3a91c2" not in sent_text(session)
    play(session, rounds(10, start=8))
    assert "key_8f3a91c2" not in sent_text(session)


def test_a_second_collection_finds_nothing_to_do(new_session):
    session = new_session(user("Go."), *rounds(30))
    assert collect(session.id, OPERATOR, budget=4000)
    assert collect(session.id, OPERATOR) is None


def test_a_task_that_was_clipped_is_whole_again_when_there_is_room(new_session):
    session = new_session(user(filler(2000)), *rounds(30), budget=1000)
    assert fates(session)[1] == "clipped"
    assert "REQUEST" in session.last_run.concessions
    collect(session.id, OPERATOR, budget=5000)
    assert sent(session)[0] == user(filler(2000))


def test_the_ledger_does_not_carry_a_key_forward(new_session):
    key = "sk-" + "a1B2c3D4" * 4
    leak = [assistant(None, call("i")), result("i", f"ORD-55102 {key}\n{filler(1500)}")]
    session = new_session(user("Go."), *leak, *rounds(8), budget=3000, keep_last_n_messages=2)
    assert "ORD-55102" in session.last_run.ledger.text
    assert "a1B2c3D4" not in sent_text(session)
