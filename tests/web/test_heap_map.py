from dataclasses import replace

from ctxgc.engine.values import Fate, State
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from ctxgc.web import heap_map
from ctxgc.web.heap_map import Cell, draw, read_cells
from tests.build import OPERATOR, fates
from tests.web.pages import url


def cells_of(session):
    context = next_payload(session.id)
    return read_cells(context.session, context.heap)


def test_a_short_history_has_a_cell_for_each_part(collected):
    assert {cell.first: cell.fate for cell in cells_of(collected)} == fates(collected)


def test_a_long_history_is_added_up_in_buckets(collected, monkeypatch):
    monkeypatch.setattr(heap_map, "MAX_BUCKETS", 5)
    cells = cells_of(collected)
    assert 5 <= len(cells) <= 5 * len(Fate)
    for fate in Fate:
        tokens = collected.parts.filter(fate=fate).values_list("tokens", flat=True)
        assert sum(cell.tokens for cell in cells if cell.fate is fate) == sum(tokens)


def test_a_very_long_history_is_drawn_without_reading_it(
    collected, monkeypatch, django_assert_num_queries
):
    monkeypatch.setattr(heap_map, "MAX_BUCKETS", 5)
    set_state(collected.id, State.PINNED, OPERATOR, part_ids=[7])
    read, context = cells_of(collected), next_payload(collected.id)
    monkeypatch.setattr(heap_map, "MAX_PARTS_READ", 0)
    with django_assert_num_queries(0):
        drawn = read_cells(context.session, context.heap)

    def exact(cells):
        return [replace(c, tokens=0) if c.fate is Fate.COLLECTED else c for c in cells]

    assert exact(drawn) == exact(read)
    assert any(cell.fate is Fate.COLLECTED for cell in drawn)
    assert sum(cell.tokens for cell in drawn) == context.session.history_tokens


def test_widths_follow_tokens():
    drawn = draw([Cell(1, 1, Fate.COLLECTED, 300, None), Cell(2, 2, Fate.LIVE, 100, None)])
    assert drawn.paths == {"collected": "M0.0 0H750.0V1H0.0z", "live": "M750.0 0H1000.0V1H750.0z"}


def test_a_sliver_of_a_payload_can_still_be_seen():
    drawn = draw([Cell(1, 9, Fate.COLLECTED, 10**9, None), Cell(10, 10, Fate.LIVE, 1, None)])
    assert drawn.paths[Fate.LIVE] == "M998.5 0H1000.0V1H998.5z"


def test_a_pin_is_marked_in_every_view(console, collected):
    set_state(collected.id, State.PINNED, OPERATOR, part_ids=[30])
    for view in ("", "payload/", "log/"):
        assert 'data-part="30"' in console.get(url(collected, view)).text
