import base64
import random

import pytest
from django.db import connection

from ctxgc.engine.values import Fate, Kind, Reason, Role, State
from ctxgc.errors import BadInput
from ctxgc.models import Part, Session
from ctxgc.search import SearchFilters, index, postgresql, ranking, scope, search
from ctxgc.search.labels import part_labels
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.editing import override, revert
from tests.build import OPERATOR, assistant, call, filler, result, rounds, system, user


def found(*arguments, **options):
    return [hit.as_json()["message_id"] for hit in search(*arguments, **options).hits]


def marked(query):
    return [text for text, match in search(query).hits[0].snippet.pieces if match]


@pytest.fixture
def said(new_session):
    return lambda *texts: new_session(*map(user, texts))


@pytest.fixture
def short_lookups(monkeypatch):
    monkeypatch.setattr(index, "MAX_MATCHES", 6)
    monkeypatch.setattr(ranking, "MAX_MATCHES", 6)


def test_words_match_by_their_stems(said):
    said("She was running late.", "Nothing here.")
    assert found("runs") == [1]
    assert marked("runs") == ["running"]


def test_the_phrase_comes_first_then_all_words_then_any(said):
    said("refund refund refund", "The policy on a refund.", "Read the refund policy, please.", "No")
    assert found("refund policy") == [3, 2, 1]


def test_stop_words_count_only_when_there_is_nothing_else(said):
    said("What is the time?", "An invoice.")
    assert found("what is the invoice?") == [2]
    assert found("what is the") == [1]


def test_a_word_is_found_before_it_is_finished(said):
    said("The unreconciled ones.", "Reconciliation is running.")
    assert found("recon") == [2, 1]
    assert found("runni") == [2]


@pytest.mark.parametrize(
    "query", ["src/a.py", "INV-1", "静默", "默", '"', "%", "\\", "\x00", "é-b"]
)
@pytest.mark.parametrize("alone", [True, False])
def test_a_literal_matches_character_for_character(said, query, alone):
    said("Another session.")
    session = said("src a py, inv 1, 静, e b", f"保持{query.upper()}")
    assert found(query, session if alone else None) == [2]
    assert marked(query) == [query.upper().replace("\x00", "␀")]


def test_a_whole_id_outranks_longer_ones_however_many(said, short_lookups):
    said(f"{filler(200)} INV-1.", *(f"INV-19{n} INV-19{n}" for n in range(10)))
    assert found("INV-1")[0] == 1
    assert len(found("INV-1")) > 1


def test_quotes_keep_words_together(said):
    said("late fee", "a fee, late")
    assert found('"late fee"') == [1]


@pytest.mark.parametrize(
    "query", ["", " ", '""', '" "', "a AND", "NEAR(", "*", "^x:y", "'", "\ud83d", "_", "ab " * 900]
)
def test_no_query_is_an_error(said, query):
    said("Hello.")
    assert found(query) == []


def test_common_words_are_still_found_together_in_old_messages(said, short_lookups):
    said("blue and green", *["green"] * 10, *["blue"] * 10)
    assert found("green blue")[0] == 1


def test_an_answer_gains_from_its_question(new_session):
    others = [user("Hm.")] * 3
    new_session(user("Oslo is cold."), *others, user("Which flight?"), assistant("Oslo is best."))
    order = found("flight to Oslo")
    assert order.index(6) < order.index(1)


def test_arguments_are_unescaped_and_names_count(new_session):
    written = call("c", "write_file", text='say "静默"\nnow')
    new_session({**user("Hi."), "name": "Priya"}, assistant(None, written))
    assert found('"静默"') == found("now") == found("write_file") == [2]
    assert found("priya") == [1]


def test_base64_is_left_out_and_hashes_are_not(new_session):
    data = base64.b64encode(random.Random(0).randbytes(3_000)).decode()
    hashes = [random.Random(n).randbytes(32).hex() for n in range(9)]
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    new_session(user([image]), user(f"Logo: data:image/png;base64,{data}"), user("\n".join(hashes)))
    assert found(data[40:60]) == []
    assert (found("logo"), found(hashes[4])) == ([2], [3])


def test_a_huge_part_is_one_result_and_hides_no_other(said, short_lookups):
    said("An amber light.", f"{filler(20_000)} ZX-81 {filler(20_000)}")
    assert sorted(found("amber")) == [1, 2]
    (hit,) = search("ZX-81").hits
    assert "ZX-81" in str(hit.snippet)
    assert len(str(hit.snippet)) < 320


def test_collected_and_pruned_parts_are_found_with_their_reason(new_session):
    session = new_session(user("Go."), *rounds(40), budget=3_000, keep_last_n_messages=2)
    gone = search("handler_3", filters=SearchFilters(fate=Fate.COLLECTED)).hits[0].part
    assert (gone.message.number, gone.fate_run) == (9, 1)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[9])
    assert search("handler_3").hits[0].part.state is State.PRUNED


def test_an_edit_and_its_undo_are_indexed(said):
    session = said("The code is tulip.")
    edit_part(session.id, 1, "The code is orchid.", OPERATOR)
    assert (found("tulip"), found("orchid")) == ([], [1])
    undo(session.id, OPERATOR)
    assert (found("tulip"), found("orchid")) == ([1], [])


def test_the_newest_summary_is_searched(said):
    session = said("About tulips.")
    override(session.id, "They spoke of tulips.", OPERATOR)
    override(session.id, "They spoke of tulips and orchids.", OPERATOR)
    assert [hit.summary for hit in search("tulips").hits] == [None, 2]
    assert found("tulips", filters=SearchFilters(summaries=False)) == [1]
    assert found("tulips", filters=SearchFilters(summaries=True)) == [None]
    revert(session.id, 1, OPERATOR)
    assert found("orchids") == []


@pytest.mark.parametrize("query", ["tulip", "p-1", "-"])
def test_a_scope_hides_other_sessions(said, new_session, query):
    mine, _ = said("tulip-1"), said("No.", "tulip-1")
    assert found(query, mine) == found(query, Session.objects.filter(id=mine.id)) == [1]
    assert found(query, Session.objects.none()) == found(query, new_session()) == []
    assert sorted(found(query)) == [1, 2]


def test_filters_narrow_the_results(new_session):
    new_session(user("tulip"), assistant("tulip", call("c", "grep", q="x")), result("c", "tulip"))
    assert found("tulip", filters=SearchFilters(role=Role.USER)) == [1]
    assert found("tulip", filters=SearchFilters(kind=Kind.TOOL_RESULT)) == [3]
    assert found("tulip", filters=SearchFilters(tool="grep")) == [3]


@pytest.mark.parametrize("query", ["tulips", "p-1", "p", "red tulip"])
def test_filters_hold_together_in_any_scope_and_from_a_list(new_session, monkeypatch, query):
    said = (system("red tulip-1"), user("red tulip-1"), assistant(None, call("c", "grep", q="x")))
    sessions = [new_session(*said, result("c", "red tulip-1"), *rounds(3, 5)) for _ in range(2)]
    override(sessions[0].id, "A red tulip-1.", OPERATOR)
    masked = {"fate": Fate.MASKED, "fate_run": 1, "reason": Reason.OUTRANKED}
    Part.objects.filter(message__number=4).update(**masked)
    messages = {
        SearchFilters(role=Role.SYSTEM): {1},
        SearchFilters(summaries=True): {None},
        SearchFilters(tool="grep", kind=Kind.TOOL_RESULT): {4},
        SearchFilters(tool="grep", fate=Fate.MASKED): {4},
        SearchFilters(role=Role.SYSTEM, tool="grep"): set(),
        SearchFilters(role=Role.USER, fate=Fate.MASKED): set(),
        SearchFilters(role=Role.USER, summaries=True): set(),
        SearchFilters(kind=Kind.BLOB): set(),
    }
    for most in (scope.MAX_PREFETCHED_IDS, 4, 0):
        monkeypatch.setattr(scope, "MAX_PREFETCHED_IDS", most)
        for within in (None, sessions[0], Session.objects.filter(id=sessions[0].id)):
            assert {each: set(found(query, within, each)) for each in messages} == messages


@pytest.mark.parametrize("tool", ["read", "read file", "Read_File", "静", "a\x00%"])
def test_a_tool_is_told_from_those_with_like_names(new_session, tool):
    names = ("read_file", tool)
    calls = (call(f"c{n}", name, q="x") for n, name in enumerate(names))
    new_session(assistant(None, *calls), result("c0", "tulip"), result("c1", "tulip"))
    assert found("tulip", filters=SearchFilters(tool=tool)) == [3]


def test_a_label_in_a_text_is_only_text(said):
    (label,) = part_labels(Role.SYSTEM, None, "")
    said(f"tulip {label}")
    assert found("tulip", filters=SearchFilters(role=Role.SYSTEM)) == []
    assert (found(label), found(*part_labels(Role.USER, None, ""))) == ([1], [])


@pytest.mark.parametrize("query", ["zQ", "É", "=%="])
def test_what_has_no_trigram_is_found_in_either_case(said, query):
    said("An aZqb, Aimée, a =%= sign.", "Nothing = here =.")
    assert found(query)[0] == 1


@pytest.mark.parametrize("query", ["ИВЕТ", "aimée", "т_%\\"])
def test_a_piece_of_a_word_is_found_in_any_script_and_case(said, query):
    said("Привет_%\\, AIMÉES.", "Прощай, тихий\\ ami.")
    assert found(query) == [1]


def test_pages_follow_each_other(said):
    said(*["tulip"] * 7)
    assert found("tulip", top_k=4) + found("tulip", top_k=4, offset=4) == found("tulip")
    with pytest.raises(BadInput, match="at least 1"):
        search("tulip", top_k=0)


@pytest.mark.sqlite
def test_deleting_a_part_takes_its_text_out_of_the_indexes(said):
    said("tulip").parts.all().delete()
    with connection.cursor() as cursor:
        for table, word in (("ctxgc_words", "tulip"), ("ctxgc_trigrams", "tul")):
            cursor.execute(f"SELECT rowid FROM {table} WHERE {table} MATCH '{word}'")
            assert cursor.fetchall() == []


@pytest.mark.parametrize("after", ["", "x", "7", ".", " ", "\t", "é", "—", "静"])
def test_two_characters_are_found_whatever_follows(said, after):
    said("A lazy quiz, é.", f"An azq{after}")
    assert found("ZQ") == [2]


@pytest.mark.parametrize("sampled", [1, 4, 15])
def test_a_sample_of_the_newest_entries_changes_no_result(
    said, short_lookups, monkeypatch, sampled
):
    old, _, new = (said(f"red tulip-{n}", *["a red rose", "tulip, red"] * 4) for n in range(3))
    places = [None, old, Session.objects.filter(id__in=[old.id, new.id])]
    asked = [(query, each) for query in ("red", "red tulip", "p-0", "-0") for each in places]
    expected = [search(*each) for each in asked]
    assert all(results.hits for results in expected)
    monkeypatch.setattr(postgresql, "SAMPLED_ENTRIES", sampled)
    assert [search(*each) for each in asked] == expected


def test_an_old_phrase_of_common_words_still_comes_first(said, short_lookups, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_RESULTS", 4)
    said("green blue", *["blue and green"] * 10)
    assert found("green blue")[0] == 1


def test_a_few_sessions_among_many_hide_the_others(said, monkeypatch):
    monkeypatch.setattr(scope, "MAX_PREFETCHED_IDS", 1)
    first, *_, last = (said("tulip") for _ in range(11))
    chosen = Session.objects.filter(id__in=[first.id, last.id])
    assert {hit.session_id for hit in search("tulip", chosen).hits} == {first.id, last.id}
