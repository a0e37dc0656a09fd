"""A long write, stopped between its steps: others go on, and see all of it or none."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from django.db import OperationalError, connection, transaction

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.keep.authorship import COMPACTION
from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.formats.messages import read_messages
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.files import Importer, import_sources
from ctxgc.models import Fact, Job, Ledger, Message, Part, Receipt, Record, Run, Session
from ctxgc.models.staged import own_claim
from ctxgc.models.write_queue import lock_file
from ctxgc.purge import requests as purges
from ctxgc.purge import strings
from ctxgc.search.results import search
from ctxgc.sessions import long_writes, writing
from ctxgc.sessions.append import append
from ctxgc.sessions.collect import collect
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.log import undoable_run
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.resending import new_messages
from ctxgc.sessions.resending.forks import create_fork
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.scheduled import sweep_sessions
from tests.build import OPERATOR, add, assistant, filler, part, rounds, sent, user
from tests.faults.agents import check_data
from tests.proxy.agents import Agent
from tests.purge.scanning import SECRET, assert_gone, columns_with, done

pytestmark = pytest.mark.usefixtures("transactional_db")

LONG = [*rounds(14, start=100), assistant(f"The okapi has {SECRET}."), user("Go on.")]
BUDGET = 2_000


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    monkeypatch.setattr("ctxgc.sessions.append.LONG_CHARS", 15_000)
    monkeypatch.setattr("ctxgc.sessions.bulk_sql.STEP_CHARS", 12_000)
    monkeypatch.setattr(new_messages, "PIECE_CHARS", 12_000)


@pytest.fixture
def elsewhere():
    """Starts a call in another thread, with a connection that waits only briefly for a lock."""

    def call(function, *arguments, **options):
        try:
            with connection.cursor() as cursor:
                sqlite = connection.vendor == "sqlite"
                cursor.execute("PRAGMA busy_timeout=5000" if sqlite else "SELECT 1")
            return function(*arguments, **options)
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        yield lambda *arguments, **options: threads.submit(call, *arguments, **options)


@pytest.fixture
def token(owner):
    return create_token(owner, "bot", "agent")[0]


@contextmanager
def before_each_step(act):
    """On PostgreSQL the same statements are inside one transaction."""

    def watch(execute, sql, *arguments):
        if connection.vendor == "sqlite":
            step = own_claim.name and sql.startswith(("BEGIN", "INSERT", "UPDATE"))
            step = step and not connection.connection.in_transaction
        else:
            step = sql.startswith("INSERT")
        if step:
            act()
        return execute(sql, *arguments)

    connection.execute_wrappers.insert(0, watch)  # before its place in the queue
    try:
        yield
    finally:
        connection.execute_wrappers.remove(watch)


@contextmanager
def once_rows_are_staged(act):
    def first_time():
        if not acted and Record._base_manager.filter(run__kind="collection").count() > records:
            acted.append(True)
            act()

    acted, records = [], Record._base_manager.filter(run__kind="collection").count()
    with before_each_step(first_time):
        yield
    assert acted


def fail():
    raise OperationalError("disk I/O error")


def what_readers_see():
    """A new session shows at once, but empty."""
    sessions = Session.objects.exclude(message_count=0).order_by("id")
    return {
        "payloads": [sent(each) for each in sessions],
        "exports": [export_json(each, Dialect.OPENAI) for each in sessions],
        "search": [search(words).total for words in ("okapi", "handler_101", "amber")],
        "fates": list(Part.objects.order_by("id").values_list("fate", "state")),
        "rows": [m.objects.count() for m in (Message, Run, Record, Fact, Ledger, Job, Receipt)],
    }


def load_file(owner, path, content):
    path.write_bytes(json.dumps(content).encode())
    sources = unpack_file(InputFile("log", path.name), path)
    return list(import_sources(sources, Importer(owner, OPERATOR, Setup(budget=BUDGET))))


@pytest.fixture(params=["append", "new request", "later request", "file", "grown file"])
def load(request, owner, token, new_session, tmp_path):
    """Makes what is there before, and returns a long write that gives the session's id."""
    start, path = [user("Fix it."), *rounds(3)], tmp_path / "log.json"
    if request.param == "append":
        session, messages = new_session(*start, budget=BUDGET), read_messages(LONG, Dialect.OPENAI)
        return lambda: append(session.id, messages, "a key") and session.id
    if request.param.endswith("request"):
        agent, reply = Agent(token, x_ctxgc_budget=BUDGET), assistant("On it.")
        if request.param == "later request":
            agent.ask(reply, start)

        def prepare():
            forward = agent.prepare([*start, reply, user("Good."), *LONG])
            if forward.exchange.fault:
                raise OperationalError(forward.exchange.fault)
            return forward.turn.context.session.id

        return prepare
    content = [*start, *LONG]
    if request.param == "grown file":
        load_file(owner, path, start)
    return lambda: load_file(owner, path, content)[0].session.id


def lock_files():
    return list(lock_file("").parent.glob(lock_file("*" + "[0-9a-f]" * 16).name))


def assert_stored_once(id):
    history = export_json(Session.objects.get(id=id), Dialect.OPENAI)["messages"]
    assert history[-len(LONG) :] == LONG
    assert [hit.session_id for hit in search("okapi").hits] == [id]
    assert not Session.objects.exclude(claim=None).exists()
    assert not lock_files()
    check_data()


def test_readers_see_nothing_of_it_until_it_is_all_there(load, elsewhere):
    before, seen = what_readers_see(), []
    with before_each_step(lambda: seen.append(elsewhere(what_readers_see).result(20))):
        id = load()
    assert len(seen) > 5
    for each in seen:
        assert each == before
    assert_stored_once(id)


def test_others_write_meanwhile_even_a_new_session_of_the_same_token(
    load, elsewhere, token, new_session
):
    other = new_session(user("Hello."))

    def take_turns():
        add(other, assistant("Hi."))
        Agent(token, marks=500).step()

    with once_rows_are_staged(lambda: elsewhere(take_turns).result(20)):
        id = load()
    assert other.message_count == 2
    assert_stored_once(id)


def test_an_error_half_way_leaves_nothing_and_a_retry_works(load):
    before = what_readers_see()
    with pytest.raises(OperationalError), once_rows_are_staged(fail):
        load()
    assert what_readers_see() == before
    assert not columns_with("module_101")
    assert_stored_once(load())


@pytest.fixture
def crash(monkeypatch):
    """Ends a load half way with no cleaning up, as the death of its process does."""

    def crash(load):
        with monkeypatch.context() as patch:
            patch.setattr(long_writes, "settle", lambda *_, **__: None)
            with pytest.raises(OperationalError), once_rows_are_staged(fail):
                load()
        assert columns_with("module_101")

    return crash


@pytest.mark.sqlite
def test_what_a_crash_leaves_does_not_show_or_block_a_retry(load, crash):
    before = what_readers_see()
    crash(load)
    assert what_readers_see() == before
    id = load()
    sweep_sessions()
    assert_stored_once(id)


@pytest.mark.sqlite
@pytest.mark.parametrize("load", ["append", "new request"], indirect=True)
def test_a_purge_reaches_what_a_crash_has_left(load, crash):
    crash(load)
    done(purges.purge_string(SECRET, None, OPERATOR))
    assert_gone(SECRET)


@pytest.mark.parametrize("load", ["append", "new request"], indirect=True)
def test_a_string_that_is_purged_during_a_load_does_not_stay(load, elsewhere):
    purging = []

    def purge():
        asked = elsewhere(purges.purge_string, SECRET, None, OPERATOR).result(20)
        purging.append(elsewhere(done, asked))

    with once_rows_are_staged(purge):
        id = load()
    purging[0].result(30)
    assert_gone(SECRET)
    assert Session.objects.get(id=id).message_count > len(LONG)


@pytest.mark.parametrize("key", ["", "job-7"])
def test_a_request_that_is_sent_twice_at_once_makes_one_session(token, elsewhere, key):
    def ask():
        agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session=key)
        return agent.prepare([user("Fix it."), *LONG]).turn.context.session.id

    again = []
    with once_rows_are_staged(lambda: again.append(elsewhere(ask)) or threading.Event().wait(0.3)):
        id = ask()
    assert id == again[0].result(20) == Session.objects.get().id
    assert_stored_once(id)


def test_a_pin_and_a_message_that_come_during_a_load_follow_it(new_session, elsewhere):
    session, calls = new_session(user("Fix it."), *rounds(3), budget=BUDGET), []

    def write():
        calls.append(elsewhere(set_state, session.id, State.PINNED, OPERATOR, part_ids=[4]))
        calls.append(elsewhere(append, session.id, read_messages([user("Last.")], Dialect.OPENAI)))
        threading.Event().wait(0.2)  # for them to get as far as waiting

    with once_rows_are_staged(write):
        ids = add(session, *LONG)
    assert calls[0].result(20)
    assert calls[1].result(20) == [ids[-1] + 1]
    assert (part(session, 4).state, part(session, 4).fate) == ("PINNED", "live")
    check_data()


@pytest.mark.sqlite
def test_a_backup_that_is_made_during_a_load_restores_without_it(installation, new_session):
    session, path = new_session(user("Fix it."), budget=BUDGET), installation.home / "backup"
    with once_rows_are_staged(lambda: installation.run("backup", str(path))):
        add(session, *LONG)
    connection.close()
    installation.run("restore", str(path), "--replace")
    assert (Message._base_manager.count(), Session.objects.get().claim) == (1, None)


def test_a_long_history_is_collected_piece_by_piece(token):
    agent = Agent(token, x_ctxgc_budget=BUDGET)
    agent.prepare([user("Fix it."), *LONG])
    assert Run.objects.filter(kind="collection").count() > 1
    assert agent.sent["messages"][-1] == LONG[-1]
    assert "Fix it." in json.dumps(agent.sent)
    assert Job.objects.get().last_part == Part.objects.count()


@pytest.mark.sqlite
def test_a_writer_that_cannot_wait_is_told_why(new_session, elsewhere):
    session = new_session(user("Fix it."), budget=BUDGET)

    def refused():
        with pytest.raises(Refused, match="a long write to session"), transaction.atomic():
            collect(session.id, OPERATOR)

    with once_rows_are_staged(lambda: elsewhere(refused).result(20)):
        add(session, *LONG)


def test_others_write_while_a_large_payload_is_planned(token, new_session, elsewhere, monkeypatch):
    other, make_plan, planned = new_session(), writing.make_plan, []

    def plan(*arguments, **options):
        assert elsewhere(what_readers_see).result(20)["rows"] == before["rows"]
        planned.append(elsewhere(collect, other.id, OPERATOR).result(20))
        return make_plan(*arguments, **options)

    agent = Agent(token, x_ctxgc_budget=BUDGET)
    agent.work(2)
    agent.ask((reply := assistant("Now the rest.")) | {"refusal": None})
    before = what_readers_see()
    monkeypatch.setattr(writing, "LONG_PLAN_TOKENS", 500)
    own = threading.current_thread()
    monkeypatch.setattr(
        writing,
        "make_plan",
        lambda *a, **o: (plan if threading.current_thread() is own else make_plan)(*a, **o),
    )
    agent.prepare([*agent.messages, reply, user("Yes."), *rounds(8)])

    assert len(planned) == 1
    assert Run.objects.filter(kind="collection").count() == 1
    assert reply in export_json(Session.objects.get(token=token), Dialect.OPENAI)["messages"]
    check_data()


@pytest.fixture(params=["undo", "another tokenizer", "compaction"])
def rewrite(request, token, monkeypatch):
    """A write that plans for many stored parts, and then changes them."""
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    agent.work(12)
    monkeypatch.setattr("ctxgc.sessions.undo.LONG_PLAN_TOKENS", 500)
    monkeypatch.setattr("ctxgc.sessions.recount.LONG_COUNT_TOKENS", 500)
    monkeypatch.setattr("ctxgc.sessions.resending.changes.LONG_CHANGE_MESSAGES", 10)

    def resend():
        if fault := agent.prepare([user(f"{COMPACTION}. We read a dozen files.")]).exchange.fault:
            raise OperationalError(fault)

    return {
        "undo": partial(undo, agent.session.id, OPERATOR),
        "another tokenizer": partial(configure, agent.session.id, Setup(model="gpt-4"), OPERATOR),
        "compaction": resend,
    }[request.param]


def stored():
    undoable = undoable_run(Session.objects.get(key="job-7"))
    return what_readers_see(), list(Part.objects.order_by("id").values_list("tokens")), undoable


@pytest.mark.sqlite
def test_a_change_to_stored_parts_lets_others_write_and_shows_all_at_once(
    rewrite, elsewhere, new_session
):
    other, before, seen = new_session(), stored(), []

    def meanwhile():
        seen.append(elsewhere(stored).result(20))
        elsewhere(collect, other.id, OPERATOR).result(20)

    with before_each_step(meanwhile):
        rewrite()
    assert seen
    assert all(each == before for each in seen)
    assert stored() != before
    collect(Session.objects.get(key="job-7").id, OPERATOR)  # an undo leaves it over budget
    check_data()


@pytest.mark.sqlite
def test_a_change_to_stored_parts_that_fails_in_its_last_step_leaves_nothing(rewrite, monkeypatch):
    before = stored()
    with monkeypatch.context() as patch:
        patch.setattr(long_writes, "_end_claim", lambda _: fail())
        with pytest.raises(OperationalError):
            rewrite()
    assert stored() == before
    assert not lock_files()
    check_data()


@pytest.mark.sqlite
def test_a_failed_request_for_another_tokenizer_leaves_a_payload_that_fits(token, monkeypatch):
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    for n in range(4):  # the older tokenizer takes three times as many tokens for this
        agent.step((assistant(f"{n} " + "यह एक परीक्षण संदेश है जिसे गिनना है। " * 20), user("On.")))
    monkeypatch.setattr(writing, "make_plan", lambda *_, **__: fail())
    agent.fields = {"model": "gpt-4"}
    assert agent.prepare([*agent.messages, *LONG]).exchange.fault
    assert next_payload(agent.session.id).payload.tokens <= BUDGET


@pytest.mark.sqlite
def test_a_write_that_goes_back_past_a_run_stays_one_transaction(token):
    agent, steps = Agent(token, x_ctxgc_budget=BUDGET), []
    agent.work(12)
    with before_each_step(lambda: steps.append(True)):
        agent.prepare([*agent.messages[:3], *LONG])
    assert not steps
    assert_stored_once(agent.session.id)


@pytest.mark.sqlite
def test_a_short_new_session_whose_large_plan_fails_is_not_left_behind(token, monkeypatch):
    monkeypatch.setattr("ctxgc.sessions.append.LONG_CHARS", 10**6)
    monkeypatch.setattr(writing, "LONG_PLAN_TOKENS", 0)
    with once_rows_are_staged(fail):
        forward = Agent(token, x_ctxgc_budget=BUDGET).prepare([user("Fix it."), *LONG])
    assert forward.exchange.fault
    assert not Session.objects.exists()


@pytest.mark.sqlite
def test_a_purge_waits_for_a_load_that_begins_while_it_reads(new_session, elsewhere, monkeypatch):
    session, loads = new_session(user(f"Use {SECRET}."), budget=BUDGET), []
    staged, matching = threading.Event(), strings._matching_messages

    def load():
        with once_rows_are_staged(lambda: staged.set() or threading.Event().wait(0.5)):
            add(session, *rounds(14))

    def read(*arguments):
        if not loads:
            loads.append(elsewhere(load))
            assert staged.wait(20)
        return matching(*arguments)

    monkeypatch.setattr(strings, "_matching_messages", read)
    done(purges.purge_string(SECRET, session.id, OPERATOR))
    loads[0].result(20)
    assert_gone(SECRET)


@pytest.mark.sqlite
def test_a_part_that_a_loading_fork_shares_is_not_edited_under_it(new_session, elsewhere):
    parent = new_session(user("Fix it."), *rounds(3), budget=BUDGET)
    with long_writes.locked(parent.id) as locked:
        fork = create_fork(locked, 3, "", sure=True)

    def edit():
        with pytest.raises(Refused, match=f"a long write to session {fork.id}"):
            elsewhere(edit_part, parent.id, 1, "Mend it.", OPERATOR).result(20)

    with once_rows_are_staged(edit):
        add(fork, *LONG)
    check_data()


@pytest.mark.parametrize("change", ["trims", "enlarges"])
def test_a_failed_load_leaves_a_payload_that_fits_whatever_else_the_client_changed(
    token, change, monkeypatch
):
    agent = Agent(token, x_ctxgc_budget=BUDGET, x_ctxgc_session="job-7")
    agent.work(3)
    task, call, result, *rest = agent.messages
    larger = result | {"content": f"{result['content']} {filler(4_000)}"}
    monkeypatch.setattr(writing, "make_plan", lambda *_, **__: fail())
    kept = [task, *([call, larger] if change == "enlarges" else []), *rest]
    assert agent.prepare([*kept, *LONG]).exchange.fault
    assert next_payload(agent.session.id).payload.tokens <= BUDGET
    check_data()
