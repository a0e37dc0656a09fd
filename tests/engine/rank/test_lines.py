from hypothesis import given, settings
from hypothesis import strategies as st

from ctxgc.engine.plain_text import SCAN_CHARS
from ctxgc.engine.rank.lines import join_kept_lines, lines_of
from ctxgc.engine.rank.words import split_words
from ctxgc.engine.values import Kind, Part

texts = st.lists(st.sampled_from(["word ", "x" * 90, ". ", ", ", "\n", "。", "\0", "字"])).map(
    "".join
)


@settings(derandomize=True, database=None, deadline=None)
@given(texts)
def test_lines_join_back_exactly(text):
    (lines,) = lines_of(Part(Kind.TEXT, text))
    assert "".join(lines) == text
    assert max(len(line.rstrip("\n")) for line in lines) <= 302


def test_the_first_gap_names_the_part():
    part = Part(Kind.TOOL_RESULT, "a\nb\nc\nd\ne", id=7)
    kept = [True, False, True, False, True]
    assert join_kept_lines(part, lines_of(part), kept) == "a\n[… part 7 clipped …]\nc\n[…]\ne"


def test_the_unread_middle_of_a_huge_text_is_marked_as_missing():
    part = Part(Kind.TEXT, "a\n" * SCAN_CHARS + "b\n" * SCAN_CHARS)
    lines = lines_of(part)
    assert "a\n\n[…]\nb\n" in join_kept_lines(part, lines, [True] * sum(map(len, lines)))


def test_a_numbered_listing_has_the_words_of_its_code():
    listed, plain = split_words(["  12\treturn total_1 + 40\n"]), split_words(["return total_1+40"])
    assert listed.hash.tolist() == plain.hash.tolist()
    assert len(set(plain.hash.tolist())) == 3
    assert (listed.numbered[0], plain.numbered[0]) == (True, False)


def test_each_ideogram_is_a_word():
    assert split_words(["", "你好ok世界"]).line.tolist() == [1] * 5
