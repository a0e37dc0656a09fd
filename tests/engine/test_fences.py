import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxgc.engine.code_fences import split_at_fences


@pytest.mark.parametrize(
    "pieces",
    [
        ["Before\n", "```py\nx\n```\n\n", "After"],
        ["````md\n```\ninner\n```\n````"],
        ["A\r\n", "~~~\r\nx\r\n~~~\r\n", "B"],
        ["Inline ```code``` and an open\n```\nfence"],
    ],
)
def test_each_closed_code_block_is_a_piece(pieces):
    assert split_at_fences("".join(pieces)) == pieces


@settings(derandomize=True, database=None)
@given(st.lists(st.sampled_from(["```", "~~~", "\n", "\r\n", " ", "x", "````"])).map("".join))
def test_pieces_join_back_exactly_and_none_is_blank(text):
    pieces = split_at_fences(text)
    assert "".join(pieces) == text
    assert len(pieces) == 1 or all(piece.strip() for piece in pieces)
